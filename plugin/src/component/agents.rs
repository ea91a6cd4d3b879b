//! The export of `agents`.

use super::calls::{Reply, run, run_on};
use super::console::HostConsole;
use super::exports::Provider;
use crate::agents;
use crate::wit::{self, Command, RunTerms, Status, live, types};

impl wit::agents::Guest for Provider {
    fn recipe_of(call: types::Call, program: String) -> Reply<wit::agents::Recipe> {
        run(call, async |call| agents::recipe::of(&call.config, &program))
    }

    fn terms(call: types::Call, lease: types::Lease) -> Reply<RunTerms> {
        run_on(call, lease, async |call, lease| Ok(agents::terms(call, lease)))
    }

    fn protect(
        call: types::Call,
        lease: types::Lease,
        variables: Vec<(String, String)>,
    ) -> Reply<Vec<String>> {
        run_on(call, lease, async |call, lease| agents::protect(call, lease, variables).await)
    }

    fn launch(
        call: types::Call,
        lease: types::Lease,
        command: Command,
        console: live::Console,
    ) -> Reply<Status> {
        let console = HostConsole::new(&console);
        run_on(call, lease, async |call, lease| {
            agents::launch(call, lease, command, &console).await
        })
    }

    fn why_stopped(call: types::Call, lease: types::Lease) -> Option<types::Problem> {
        let reason =
            run_on(call, lease, async |call, lease| Ok(agents::why_stopped(call, lease).await));
        reason.ok().flatten().map(Into::into)
    }

    fn conclude(call: types::Call, lease: types::Lease, fetched: bool) -> Reply<()> {
        run_on(call, lease, async |call, lease| agents::conclude(call, lease, fetched).await)
    }
}
