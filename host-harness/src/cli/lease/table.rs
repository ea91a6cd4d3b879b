//! One line, or one JSON object, for each lease.

use anyhow::Result;
use bridge_wire::usage::dollars;
use host_harness::{Details, Entry};
use serde_json::{Value, json};

use crate::cli::print::{self, span};
use crate::json::{timestamp, totals};

fn is_busy(entry: &Entry) -> bool {
    entry.commands.iter().any(|command| command.running)
}

/// A named lease's id is its name, unless another client named it.
pub fn print(leases: &[Details]) -> Result<()> {
    let rows = leases.iter().map(|Details { entry, name, cost, .. }| {
        let id = match name.as_ref().filter(|name| **name != entry.lease.id) {
            Some(name) => format!("{} ({name})", entry.lease.id),
            None => entry.lease.id.clone(),
        };
        let owner = [entry.owner.environment_id.as_deref(), entry.owner.run_id.as_deref()];
        let owner = owner.into_iter().flatten().collect::<Vec<_>>().join("/");
        let deadline = entry.deadline.map_or("-".into(), print::until);
        let cost = cost.map_or("-".into(), |cost| dollars(cost.nano_usd));
        [id, owner, state(entry), span(entry.age_ms), span(entry.idle_ms), deadline, cost]
    });
    print::table(["ID", "OWNER", "STATE", "AGE", "IDLE", "DEADLINE", "COST"], rows)
}

fn state(entry: &Entry) -> String {
    let uses =
        [(is_busy(entry), "busy"), (entry.held, "held"), (entry.reusable && !entry.held, "kept")];
    let uses: Vec<_> = uses.into_iter().filter_map(|(is, word)| is.then_some(word)).collect();
    match &entry.end_reason {
        Some(reason) => format!("{} ({reason})", entry.state),
        None if uses.is_empty() => entry.state.clone(),
        None => format!("{} ({})", entry.state, uses.join(", ")),
    }
}

pub fn json(Details { entry, name, end_cause, sleeps, cost, .. }: &Details) -> Value {
    let owner = &entry.owner;
    json!({
        "id": entry.lease.id,
        "name": name,
        "owner": { "client": owner.client, "companyId": owner.company_id, "environmentId": owner.environment_id, "runId": owner.run_id, "agentId": owner.agent_id },
        "state": entry.state,
        "endReason": entry.end_reason,
        "endCause": end_cause,
        "reusable": entry.reusable,
        "held": entry.held,
        "busy": is_busy(entry),
        "remoteCwd": entry.lease.remote_cwd(),
        "ageMs": entry.age_ms,
        "idleMs": entry.idle_ms,
        "deadline": entry.deadline.map(timestamp),
        "whenIdle": if *sleeps { "sleep" } else { "end" },
        "usage": cost.as_ref().map(totals),
    })
}
