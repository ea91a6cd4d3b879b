//! The export of `register`, and its view of a lease.

use bridge_wire::command::CommandStatus;
use bridge_wire::history::{Kept, Summary};
use bridge_wire::lease::{Lease as Record, Saving};

use super::calls::{Reply, all, run};
use super::exports::Provider;
use super::requests::when_idle;
use crate::dialect::native;
use crate::types::lease::Lease;
use crate::wit::{Status, register as wit, types};
use crate::{inspection, register};

impl wit::Guest for Provider {
    fn list_leases(
        call: types::Call,
        after: Option<String>,
        limit: u32,
        ended: bool,
    ) -> Reply<wit::Page> {
        let page =
            run(call, async |call| register::list(call, after.as_deref(), limit, ended).await)?;
        Ok(wit::Page { leases: all(page.leases), next: page.next.map(|id| id.to_string()) })
    }

    fn show(call: types::Call, id: String) -> Reply<wit::LeaseView> {
        run(call, async |call| inspection::show(call, &id).await).map(Into::into)
    }

    fn find(call: types::Call, id: String) -> Reply<types::Lease> {
        run(call, async |call| inspection::find(call, &id).await).map(Into::into)
    }

    fn forgotten(call: types::Call, idle_ms: u64) -> Reply<Vec<wit::LeaseView>> {
        run(call, async |call| register::forgotten(call, idle_ms).await).map(all)
    }
}

impl From<Record> for wit::LeaseView {
    fn from(record: Record) -> Self {
        let lease = native::lease_of(&record).into();
        let Summary { is_on, steps, bytes, most_bytes, trouble, kept } = record.history;
        let kept = kept.map(|Kept { generation, step, until }| {
            let lease = Lease::of_history(&record.id, generation, None).into();
            wit::KeptStep { lease, step, until }
        });
        Self {
            lease,
            name: record.name,
            owner: wit::Owner {
                client: record.owner.client,
                company_id: record.owner.company_id,
                environment_id: record.owner.environment_id,
                run_id: record.owner.run_id,
                agent_id: record.owner.agent_id,
            },
            state: record.state,
            end_reason: record.end_reason,
            end_cause: record.end_cause,
            isolation: record.bridge.isolation.into(),
            instance_type: record.spec.instance_type.clone(),
            spec: record.spec.into(),
            reusable: record.reusable,
            when_idle: when_idle(record.sleeps || record.saving == Saving::Always),
            holders: record.holders,
            age_ms: record.now.saturating_sub(record.created_at),
            idle_ms: record.now.saturating_sub(record.last_active_at),
            deadline: record.deadline,
            previews: record.previews.iter().map(|it| (it.port, it.expires_at)).collect(),
            cost: record.spending.total,
            budget: record.spending.budget.map(|budget| wit::Budget {
                nano_usd: budget.nano_usd,
                charged_nano_usd: budget.charged_nano_usd,
                warns_in_ms: budget.warns_at.map(|at| at.saturating_sub(record.now)),
            }),
            chain: record.saved,
            history: wit::HistorySummary { is_on, steps, bytes, most_bytes, trouble, kept },
            commands: all(record.commands),
            events: record.events,
            ports: record.ports,
        }
    }
}

impl From<CommandStatus> for wit::CommandView {
    fn from(command: CommandStatus) -> Self {
        let at_exit = command.exit.as_ref().map(|exit| exit.output_bytes);
        Self {
            id: command.id.to_string(),
            program: command.program,
            label: command.label,
            detached: command.detached,
            age_ms: command.age_ms,
            output_bytes: at_exit.or(command.output_bytes).unwrap_or(0),
            status: command.exit.map(Status::from),
        }
    }
}
