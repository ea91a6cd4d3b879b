//! One line, or one JSON object, for each lease and for the work that was saved from one.

use anyhow::Result;
use bridge_wire::usage::dollars;
use host_harness::words::{count, now_ms, span, until};
use host_harness::{LeaseView, SavedWork, word};
use host_worker::shapes::{timestamp, totals};
use serde_json::{Value, json};

use crate::cli::print;

fn is_busy(view: &LeaseView) -> bool {
    view.running_commands().next().is_some()
}

pub fn print(leases: &[LeaseView], saved: &[SavedWork]) -> Result<()> {
    let rows = leases.iter().map(row).chain(saved.iter().map(saved_row));
    print::table(["ID", "OWNER", "STATE", "AGE", "IDLE", "DEADLINE", "COST", "ISOLATION"], rows)
}

/// A named lease's id is its name, unless another client named it.
fn row(view: &LeaseView) -> [String; 8] {
    let id = match view.name.as_ref().filter(|name| **name != view.lease.id) {
        Some(name) => format!("{} ({name})", view.lease.id),
        None => view.lease.id.clone(),
    };
    let owner = [view.owner.environment_id.as_deref(), view.owner.run_id.as_deref()];
    let owner = owner.into_iter().flatten().collect::<Vec<_>>().join("/");
    let deadline = view.deadline.map_or("-".into(), until);
    let cost = dollars(view.cost.nano_usd);
    [
        id,
        owner,
        state(view),
        span(view.age_ms),
        span(view.idle_ms),
        deadline,
        cost,
        word(view.isolation),
    ]
}

fn saved_row(saved: &SavedWork) -> [String; 8] {
    let files = (saved.files() > 0).then(|| count(saved.files(), "file"));
    let commits = saved.bundles().next().map(|_| "commits".to_owned());
    let state = format!("saved ({})", Vec::from_iter(files.into_iter().chain(commits)).join(", "));
    let age = span(now_ms().saturating_sub(saved.saved_at()));
    [saved.name(), "-".into(), state, age, "-".into(), "-".into(), "-".into(), "-".into()]
}

fn state(view: &LeaseView) -> String {
    let is_held = view.held_until().is_some();
    let uses = [(is_busy(view), "busy"), (is_held, "held"), (view.reusable && !is_held, "kept")];
    let uses: Vec<_> = uses.into_iter().filter_map(|(is, word)| is.then_some(word)).collect();
    let state = word(view.state);
    match view.end_reason {
        Some(reason) => format!("{state} ({})", word(reason)),
        None if uses.is_empty() => state,
        None => format!("{state} ({})", uses.join(", ")),
    }
}

pub fn json(view: &LeaseView) -> Value {
    let owner = &view.owner;
    json!({
        "id": view.lease.id,
        "name": view.name,
        "owner": { "client": owner.client, "companyId": owner.company_id, "environmentId": owner.environment_id, "runId": owner.run_id, "agentId": owner.agent_id },
        "state": word(view.state),
        "isolation": word(view.isolation),
        "endReason": view.end_reason.map(word),
        "endCause": view.end_cause,
        "reusable": view.reusable,
        "held": view.held_until().is_some(),
        "busy": is_busy(view),
        "remoteCwd": view.lease.remote_cwd(),
        "ageMs": view.age_ms,
        "idleMs": view.idle_ms,
        "deadline": view.deadline.map(timestamp),
        "whenIdle": word(view.when_idle),
        "usage": totals(&view.cost),
    })
}

pub fn saved_json(saved: &SavedWork) -> Value {
    let repositories = saved.bundles().map(|(path, bundle)| {
        json!({ "path": path.to_string_lossy(), "bundle": bundle.to_string_lossy() })
    });
    json!({
        "name": saved.name(),
        "lease": saved.lease,
        "savedAt": timestamp(saved.saved_at()),
        "path": saved.path.to_string_lossy(),
        "files": saved.files(),
        "repositories": repositories.collect::<Value>(),
    })
}
