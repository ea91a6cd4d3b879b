//! The component's exports, each a thin call into the provider.

use bridge_wire::command::Tool;

use super::calls::{Reply, begin, run, run_on};
use super::console::HostConsole;
use super::reactor::block_on;
use crate::call::Call;
use crate::error::Result;
use crate::types::lease::Lease;
use crate::wit::{self, Command, Status, live, types};
use crate::{commands, config, connections, diagnosis, files, manifest};

pub struct Provider;

wit::export!(Provider with_types_in wit);

impl wit::configuration::Guest for Provider {
    fn manifest() -> String {
        manifest::manifest().to_string()
    }

    fn validate_config(config: String) -> wit::Validation {
        config::validate(&config)
    }
}

impl wit::diagnosis::Guest for Provider {
    fn probe(call: types::Call) -> wit::ProbeReport {
        match begin(call) {
            Ok(call) => block_on(diagnosis::probe(&call)),
            Err(error) => diagnosis::report(None, Err(error)),
        }
    }

    fn describe(call: types::Call) -> Reply<wit::Bridge> {
        run(call, async |call| diagnosis::describe(call).await)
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

    fn send_keys(
        call: types::Call,
        lease: types::Lease,
        id: String,
        offset: u64,
        keys: Vec<u8>,
    ) -> Reply<u64> {
        run_on(call, lease, async |call, lease| {
            commands::send_keys(call, lease, &id, offset, keys).await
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
        follow_ups: Vec<wit::FollowUp>,
    ) -> Reply<live::Totals> {
        run_on(call, lease, async |call, lease| {
            files::check(lease, &follow_ups)?;
            let totals = carry(call, lease, Tool::Transfer, &transfer).await?;
            files::follow_up(call, lease, follow_ups).await?;
            Ok(totals)
        })
    }
}

/// Joins the host's end of a transfer to the runner's.
pub async fn carry(
    call: &Call<'_>,
    lease: &Lease,
    tool: Tool,
    transfer: &live::Transfer,
) -> Result<live::Totals> {
    let carried = {
        let console = transfer.open();
        connections::run(call, lease, tool, &HostConsole::new(&console)).await
    };
    match (transfer.finish(), carried) {
        (Ok(totals), Ok(_)) => Ok(totals),
        // When the streams broke, the cause is on this side; otherwise the host's end knows it.
        (Err(problem), _) if problem.code != "transfer_interrupted" => Err(problem.into()),
        (_, Err(error)) => Err(error),
        (Err(problem), Ok(status)) => Err(files::interrupted(problem.into(), &status)),
    }
}
