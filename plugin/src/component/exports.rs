//! The component's exports, each a thin call into the provider.

use super::bindings;
use super::bindings::evermore::sandbox_provider::{live, types};
use super::bindings::exports::evermore::sandbox_provider as wit;
use super::calls::{Reply, begin, run, run_on};
use super::console::HostConsole;
use super::reactor::block_on;
use crate::types::command::{Command, Status};
use crate::{commands, config, diagnosis, files, manifest};

pub struct Provider;

bindings::export!(Provider with_types_in bindings);

impl wit::configuration::Guest for Provider {
    fn manifest() -> String {
        manifest::manifest().to_string()
    }

    fn validate_config(config: String) -> config::Validation {
        config::validate(&config)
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
        command: Command,
        console: live::Console,
    ) -> Reply<Status> {
        let console = HostConsole::new(&console);
        run_on(call, lease, async |call, lease| {
            commands::execute(call, lease, command, &console).await
        })
    }

    fn start(call: types::Call, lease: types::Lease, id: String, command: Command) -> Reply<()> {
        run_on(call, lease, async |call, lease| commands::start(call, lease, &id, command).await)
    }

    fn attach(
        call: types::Call,
        lease: types::Lease,
        id: String,
        offset: u64,
        console: live::Console,
    ) -> Reply<Status> {
        let console = HostConsole::new(&console);
        run_on(call, lease, async |call, lease| {
            commands::attach(call, lease, &id, offset, &console).await
        })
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
        follow_ups: Vec<files::FollowUp>,
    ) -> Reply<live::Totals> {
        run_on(call, lease, async |call, lease| {
            files::check(lease, &follow_ups)?;
            let carried = {
                let console = transfer.open();
                files::carry(call, lease, &HostConsole::new(&console)).await
            };
            let totals = match (transfer.finish(), carried) {
                (Ok(totals), Ok(_)) => totals,
                // When the streams broke, the cause is on this side; otherwise the host's end knows it.
                (Err(problem), _) if problem.code != "transfer_interrupted" => {
                    return Err(problem.into());
                }
                (_, Err(error)) => return Err(error),
                (Err(problem), Ok(status)) => {
                    return Err(files::interrupted(problem.into(), &status));
                }
            };
            files::follow_up(call, lease, follow_ups).await?;
            Ok(totals)
        })
    }
}
