//! The component's exports, each a thin call into the provider.

use super::bindings;
use super::bindings::evermore::sandbox_provider::{live, types};
use super::bindings::exports::evermore::sandbox_provider as wit;
use super::calls::{Reply, all, begin, run, run_on};
use super::console::HostConsole;
use super::reactor::block_on;
use crate::error::{Error, Kind};
use crate::types::command::Status;
use crate::types::lease::Lease;
use crate::{agents, commands, config, diagnosis, files, leases, manifest, register};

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

impl wit::leases::Guest for Provider {
    fn acquire(call: types::Call, request: wit::leases::LeaseRequest) -> Reply<wit::leases::Grant> {
        run(call, async |call| leases::acquire(call, request.into()).await).map(Into::into)
    }

    fn resume(
        call: types::Call,
        lease: types::Lease,
        tenure: wit::leases::Tenure,
    ) -> Reply<wit::leases::Grant> {
        run_on(call, lease, async |call, lease| agents::resume(call, lease, tenure.into()).await)
            .map(Into::into)
    }

    fn renew(call: types::Call, lease: types::Lease) -> Reply<Option<u64>> {
        run_on(call, lease, async |call, lease| leases::renew(call, lease).await)
    }

    fn release(call: types::Call, lease: types::Lease, cancel: bool) -> Reply<wit::leases::Ending> {
        run_on(call, lease, async |call, lease| leases::release(call, lease, cancel).await)
            .map(Into::into)
    }

    fn destroy(call: types::Call, lease: types::Lease) -> Reply<wit::leases::Ending> {
        run_on(call, lease, async |call, lease| leases::destroy(call, lease).await).map(Into::into)
    }

    fn realize_workspace(
        call: types::Call,
        lease: types::Lease,
        fallback: Option<String>,
    ) -> Reply<String> {
        run_on(call, lease, async |call, lease| {
            leases::realize_workspace(call, lease, fallback.as_deref()).await
        })
    }
}

impl wit::runs::Guest for Provider {
    fn begin(
        call: types::Call,
        request: wit::leases::LeaseRequest,
        purpose: wit::runs::Purpose,
    ) -> Reply<wit::leases::Grant> {
        run(call, async |call| leases::begin(call, request.into(), purpose.into()).await)
            .map(Into::into)
    }

    fn finish(
        call: types::Call,
        lease: types::Lease,
        disposal: wit::runs::Disposal,
        cancel: bool,
    ) -> Reply<wit::leases::Ending> {
        run_on(call, lease, async |call, lease| {
            agents::finish(call, lease, disposal.into(), cancel).await
        })
        .map(Into::into)
    }

    fn holder(lease: types::Lease) -> Option<String> {
        leases::holder(&Lease::from_stored(&lease.id, &lease.metadata).ok()?)
    }
}

impl wit::register::Guest for Provider {
    fn list_leases(
        call: types::Call,
        after: Option<String>,
        limit: u32,
        ended: bool,
    ) -> Reply<wit::register::Page> {
        let page =
            run(call, async |call| register::list(call, after.as_deref(), limit, ended).await)?;
        Ok(wit::register::Page {
            entries: all(page.leases),
            next: page.next.map(|id| id.to_string()),
        })
    }

    fn show(call: types::Call, id: String) -> Reply<wit::register::Entry> {
        run(call, async |call| register::show(call, &id).await).map(Into::into)
    }

    fn find(call: types::Call, id: String) -> Reply<types::Lease> {
        run(call, async |call| register::find(call, &id).await).map(Into::into)
    }

    fn collect(call: types::Call, idle_ms: u64, destroy: bool) -> Reply<Vec<wit::register::Entry>> {
        run(call, async |call| register::collect(call, idle_ms, destroy).await).map(all)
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
