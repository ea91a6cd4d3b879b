//! The export of `history`, and its types.

use bridge_wire::command::Tool;
use bridge_wire::history::{Cause, Log, Step};
use bridge_wire::ids::LeaseId;

use super::calls::{Reply, run, run_on};
use super::exports::{Provider, carry};
use crate::history;
use crate::register::parse as parse_id;
use crate::types::lease::Lease;
use crate::wit::{Status, history as wit, live, types};

impl wit::Guest for Provider {
    fn list_steps(call: types::Call, id: String) -> Reply<wit::Timeline> {
        run(call, async |call| {
            let id = &parse_id(&id)?;
            let (steps, chains) = history::list_steps(call, id).await?;
            let steps = steps.into_iter().map(|step| shown(id, step)).collect();
            Ok(wit::Timeline { steps, trouble: chains.trouble, now: chains.now })
        })
    }

    fn read_log(
        call: types::Call,
        id: String,
        chain: u64,
        log: wit::ChainLog,
        offset: u64,
        length: u64,
    ) -> Reply<Vec<u8>> {
        let log = match log {
            wit::ChainLog::Listings => Log::Listings,
            wit::ChainLog::Contents => Log::Contents,
        };
        run(call, async |call| {
            history::read_log(call, &parse_id(&id)?, (chain, log), offset, length).await
        })
    }

    fn restore(
        call: types::Call,
        lease: types::Lease,
        transfer: live::Transfer,
        step: Option<u64>,
    ) -> Reply<()> {
        run_on(call, lease, async |call, lease| {
            carry(call, lease, Tool::Restore { step }, &transfer).await.map(drop)
        })
    }

    fn discard(call: types::Call, lease: types::Lease) -> Reply<()> {
        run_on(call, lease, async |call, lease| history::discard(call, lease).await)
    }
}

fn shown(id: &LeaseId, step: Step) -> wit::Step {
    wit::Step {
        id: step.id,
        at: step.at,
        lease: Lease::of_history(id, step.generation, Some(step.remote_cwd)).into(),
        is_first: step.is_first,
        cause: match step.account.cause {
            Cause::Start => wit::StepCause::Start,
            Cause::Command => wit::StepCause::Command,
            Cause::Running => wit::StepCause::Running,
            Cause::Background => wit::StepCause::Background,
            Cause::Transfer => wit::StepCause::Transfer,
            Cause::Undo => wit::StepCause::Undo,
        },
        command: step.account.command,
        status: step.account.exit.map(Status::from),
        files: step.account.files,
        paths: step.account.paths,
        hosts: step.hosts,
        bytes: step.bytes,
        chain: step.chain,
        listing_end: step.listing_end,
        content_end: step.content_end,
    }
}
