//! The component's exports, each a thin call into the provider.

use super::bindings;
use super::bindings::evermore::sandbox_provider::{live, types};
use super::bindings::exports::evermore::sandbox_provider as wit;
use super::calls::{Reply, all, begin, run, run_on};
use super::console::HostConsole;
use super::reactor::block_on;
use crate::error::{Error, Kind};
use crate::types::command::Status;
use crate::{commands, config, diagnosis, files, manifest};

pub struct Provider;

bindings::export!(Provider with_types_in bindings);

impl wit::configuration::Guest for Provider {
    fn manifest() -> String {
        manifest::manifest().to_string()
    }

    fn validate_config(config: String) -> wit::configuration::Validation {
        let config::Validation { errors, warnings, normalized } = config::validate(&config);
        wit::configuration::Validation { errors: all(errors), warnings: all(warnings), normalized }
    }
}

impl wit::diagnosis::Guest for Provider {
    fn probe(call: types::Call) -> wit::diagnosis::ProbeReport {
        let diagnosis::Report { bridge, outcome } = match begin(call) {
            Ok(call) => block_on(diagnosis::probe(&call)),
            Err(error) => diagnosis::Report { bridge: None, outcome: Err(error) },
        };
        let failure = outcome.clone().err().map(|error| (types::Severity::Error, error));
        let warnings = bridge
            .iter()
            .flat_map(|bridge| bridge.limitations.clone())
            .map(|error| (types::Severity::Warning, error));
        let diagnostics = failure.into_iter().chain(warnings).map(|(severity, error)| {
            wit::diagnosis::Diagnostic { severity, problem: error.into() }
        });
        wit::diagnosis::ProbeReport {
            ok: outcome.is_ok(),
            diagnostics: diagnostics.collect(),
            summary: outcome.unwrap_or_else(|error| error.to_string()),
            bridge: bridge.map(Into::into),
        }
    }

    fn describe(call: types::Call) -> Reply<wit::diagnosis::Bridge> {
        run(call, async |call| diagnosis::describe(call).await).map(Into::into)
    }

    fn refuses_strangers(call: types::Call) -> Reply<bool> {
        run(call, async |call| diagnosis::refuses_strangers(call).await)
    }
}

impl wit::commands::Guest for Provider {
    fn execute(
        call: types::Call,
        lease: types::Lease,
        command: wit::commands::Command,
        console: live::Console,
    ) -> Reply<wit::commands::Status> {
        let console = HostConsole::new(&console);
        run_on(call, lease, async |call, lease| {
            commands::execute(call, lease, command.into(), &console).await
        })
        .map(Into::into)
    }

    fn start(
        call: types::Call,
        lease: types::Lease,
        id: String,
        command: wit::commands::Command,
    ) -> Reply<()> {
        run_on(call, lease, async |call, lease| {
            commands::start(call, lease, &id, command.into()).await
        })
    }

    fn attach(
        call: types::Call,
        lease: types::Lease,
        id: String,
        offset: u64,
        console: live::Console,
    ) -> Reply<wit::commands::Status> {
        let console = HostConsole::new(&console);
        run_on(call, lease, async |call, lease| {
            commands::attach(call, lease, &id, offset, &console).await
        })
        .map(Into::into)
    }

    fn signal(
        call: types::Call,
        lease: types::Lease,
        id: String,
        control: live::Control,
    ) -> Reply<()> {
        run_on(call, lease, async |call, lease| {
            commands::signal(call, lease, &id, control.into()).await
        })
    }
}

impl wit::files::Guest for Provider {
    fn sync(
        call: types::Call,
        lease: types::Lease,
        transfer: live::Transfer,
        follow_ups: Vec<wit::files::FollowUp>,
    ) -> Reply<live::Totals> {
        let follow_ups =
            follow_ups.into_iter().map(|wit::files::FollowUp { script, cwd, timeout_ms }| {
                files::FollowUp { script, cwd, timeout_ms }
            });
        let follow_ups: Vec<_> = follow_ups.collect();
        run_on(call, lease, async |call, lease| {
            files::check(lease, &follow_ups)?;
            let carried = {
                let console = transfer.open();
                files::carry(call, lease, &HostConsole::new(&console)).await
            };
            let totals = match (transfer.finish(), carried) {
                (Ok(totals), Ok(_)) => totals,
                // When the streams broke, the cause is on this side; otherwise the host's end knows it.
                (Err(problem), _) if problem.code != "transfer_interrupted" => Err(Error {
                    hint: problem.hint,
                    ..Error::new(Kind::Other, &problem.code, problem.message)
                })?,
                (_, Err(error)) => Err(error)?,
                (Err(_), Ok(Status::TimedOut)) => Err(Error::new(
                    Kind::Other,
                    "transfer_timeout",
                    "the transfer ran out of time",
                )
                .with_hint("raise timeoutMs"))?,
                (Err(problem), Ok(status)) => {
                    let message =
                        format!("the sandbox's end of the transfer {status}: {}", problem.message);
                    let error = Error::new(Kind::Other, &problem.code, message);
                    Err(Error { hint: problem.hint, ..error })?
                }
            };
            files::follow_up(call, lease, follow_ups).await?;
            Ok(totals)
        })
    }
}
