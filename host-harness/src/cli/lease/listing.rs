//! `lease list`, `lease show` and `lease gc`: the bridge's register.

use anyhow::Result;
use clap::Args;
use host_harness::{Entry, Environment};
use serde_json::{Value, json};

use crate::cli::print::{self, span};
use crate::cli::{progress, values};

#[derive(Args)]
pub struct List {
    /// How many leases to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Start after this id, to get the next page
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Include leases that have ended
    #[arg(short, long)]
    all: bool,
}

#[derive(Args)]
pub struct Gc {
    /// How long a lease must have been idle
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = values::millis_or_zero)]
    idle: u64,
    /// Destroy them, and don't only list them
    #[arg(short, long)]
    yes: bool,
}

impl List {
    pub async fn run(self, environment: &Environment, as_json: bool) -> Result<()> {
        let page = progress::during(
            "listing leases",
            environment.list(self.after.as_deref(), self.limit, self.all),
        )
        .await?;
        if as_json {
            return print::json(
                &json!({ "leases": page.entries.iter().map(entry_json).collect::<Vec<_>>(), "next": page.next }),
            );
        }
        table(&page.entries)?;
        page.next
            .inspect(|next| print::remark("note", format!("there are more: add --after {next}")));
        Ok(())
    }
}

impl Gc {
    pub async fn run(self, environment: &Environment, as_json: bool) -> Result<()> {
        let entries =
            progress::during("looking for idle leases", environment.collect(self.idle, self.yes))
                .await?;
        if as_json {
            return print::json(
                &json!({ "destroyed": self.yes, "leases": entries.iter().map(entry_json).collect::<Vec<_>>() }),
            );
        }
        if entries.is_empty() {
            return print::line(format!(
                "nothing to destroy: no lease of ours is unheld, not kept for reuse and idle for {}",
                span(self.idle)
            ));
        }
        table(&entries)?;
        match self.yes {
            true => print::line(format!("destroyed {}", entries.len())),
            false => print::line(format!("would destroy {}; add --yes to do it", entries.len())),
        }
    }
}

pub async fn show(environment: &Environment, id: &str, as_json: bool) -> Result<()> {
    let entry = progress::during("finding the lease", environment.show(id)).await?;
    if as_json {
        let commands = entry.commands.iter().map(|command| {
            json!({ "id": command.id, "program": command.program, "label": command.label, "detached": command.detached, "running": command.running, "ageMs": command.age_ms })
        });
        let mut shown = entry_json(&entry);
        shown["commands"] = commands.collect();
        return print::json(&shown);
    }
    table(std::slice::from_ref(&entry))?;
    print::line(format!("\nworkspace: {}\n", entry.lease.remote_cwd().unwrap_or_default()))?;
    if entry.commands.is_empty() {
        return print::line("no command is running");
    }
    let rows = entry.commands.iter().map(|command| {
        let state = format!(
            "{}{}",
            if command.running { "running" } else { "finished" },
            if command.detached { ", detached" } else { "" }
        );
        vec![command.id.clone(), command.program.clone(), state, span(command.age_ms)]
    });
    print::table(
        &[heading(&["COMMAND", "PROGRAM", "STATE", "AGE"])]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}

fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

fn table(entries: &[Entry]) -> Result<()> {
    let rows = entries.iter().map(|entry| {
        let owner = &entry.owner;
        let names = [&owner.environment_id, &owner.run_id]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>();
        let state = match (&entry.end_reason, entry.held, entry.reusable) {
            (Some(reason), ..) => format!("{} ({reason})", entry.state),
            (None, true, _) => format!("{} (held)", entry.state),
            (None, false, true) => format!("{} (kept)", entry.state),
            (None, false, false) => entry.state.clone(),
        };
        let deadline = entry
            .deadline
            .map_or("-".into(), |at| format!("in {}", span(at.saturating_sub(super::now_ms()))));
        vec![
            entry.lease.id.clone(),
            names.join("/"),
            state,
            span(entry.age_ms),
            span(entry.idle_ms),
            deadline,
        ]
    });
    print::table(
        &[heading(&["ID", "OWNER", "STATE", "AGE", "IDLE", "DEADLINE"])]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}

fn entry_json(entry: &Entry) -> Value {
    let owner = &entry.owner;
    json!({
        "id": entry.lease.id,
        "owner": { "client": owner.client, "companyId": owner.company_id, "environmentId": owner.environment_id, "runId": owner.run_id, "agentId": owner.agent_id },
        "state": entry.state,
        "endReason": entry.end_reason,
        "reusable": entry.reusable,
        "held": entry.held,
        "remoteCwd": entry.lease.remote_cwd(),
        "ageMs": entry.age_ms,
        "idleMs": entry.idle_ms,
        "deadline": entry.deadline.map(crate::json::timestamp),
    })
}
