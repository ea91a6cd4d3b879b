//! Commands that outlast an invocation: `run --detach`, `attach` and `kill`.

use anyhow::Result;
use clap::Args;
use host_harness::{Command, CommandSummary, Control, Details, Entry, Environment, Lease};
use serde_json::json;

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::relay::{self, Relay};
use super::target::{Leases, Target};
use super::{budget, completions, leased, lookup, progress, random, values};

#[derive(Args)]
pub struct Which {
    /// The lease's name or id
    #[arg(add = completions::leases())]
    lease: String,
    /// The command's id, as `lease show` lists it; not needed if the lease has only one
    command: Option<String>,
}

#[derive(Args)]
pub struct Attach {
    #[command(flatten)]
    which: Which,
    /// Skip this many bytes of output
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    offset: u64,
}

#[derive(Args)]
pub struct Kill {
    #[command(flatten)]
    which: Which,
    /// Send this signal, in place of ending the command's whole process tree
    #[arg(short, long, value_parser = values::signal)]
    signal: Option<String>,
}

/// Starts a detached command, and prints the arguments that `attach` takes.
pub async fn start(
    global: &Global,
    environment: &Environment,
    lease: &Lease,
    command: &Command,
) -> Outcome {
    let id = random::hex::<8>()?;
    progress::during("starting the command", environment.start(lease, &id, command)).await?;
    if global.json {
        return print::json(&json!({ "providerLeaseId": lease.id, "commandId": id })).map(|()| 0);
    }
    print::line(format!("{} {id}", lease.id))?;
    print::remark(
        "note",
        format!(
            "follow it with `host-harness attach {0} {id}`; `host-harness lease destroy {0}` ends the sandbox",
            lease.id
        ),
    );
    Ok(0)
}

impl Attach {
    pub async fn run(self, global: &Global) -> Outcome {
        Target::with(global, Leases::Lasting, async |target| {
            let environment = target.environment();
            let (details, id) = self.which.resolve_for_reading(&environment).await?;
            let (console, peer) = relay::console(false);
            // Leaving must not end the command.
            let interrupts = &mut Interrupts::catch()?;
            let relay = Relay { interrupts, on_stop: Control::Detach, json: global.json };
            let lease = &details.entry.lease;
            let following = relay.run(environment.attach(lease, &id, self.offset, console), peer);
            let budgeted = details.budget.map(|_| &*lease.id);
            let outcome = budget::watching(&environment, budgeted, following).await;
            budget::unless_spent(&environment, budgeted, outcome, interrupts).await
        })
        .await
    }
}

impl Kill {
    pub async fn run(self, global: &Global) -> Outcome {
        Target::with(global, Leases::Lasting, async |target| {
            let environment = target.environment();
            let (Details { entry: Entry { lease, .. }, .. }, id) =
                self.which.resolve(&environment, |command| command.running).await?;
            let control = self.signal.map_or(Control::Cancel, Control::Signal);
            progress::during("signalling the command", environment.signal(&lease, &id, &control))
                .await?;
            if global.json {
                print::json(&json!({ "providerLeaseId": lease.id, "commandId": id }))?;
            }
            Ok(0)
        })
        .await
    }
}

impl Which {
    /// The lease, and the id of a command whose output is free to be read.
    pub async fn resolve_for_reading(self, environment: &Environment) -> Result<(Details, String)> {
        let (details, id) = self.resolve(environment, |command| command.detached).await?;
        let Entry { held, commands, .. } = &details.entry;
        // An earlier runner would trim what we acknowledged from under the reader that is owed it.
        if *held && !commands.iter().any(|command| command.id == id && command.detached) {
            return Err(refusal(
                format!("command {id} is not detached, and a run holds its lease"),
                "its output goes to that run",
            ));
        }
        Ok((details, id))
    }

    async fn resolve(
        self,
        environment: &Environment,
        eligible: fn(&CommandSummary) -> bool,
    ) -> Result<(Details, String)> {
        let details = lookup::details(environment, &self.lease).await?;
        if leased::is_asleep(&details) {
            return Err(refusal(
                format!("lease {} is asleep, so it has no commands", self.lease),
                "a sleep keeps files, but neither processes nor their output",
            ));
        }
        let entry = &details.entry;
        let ids: Vec<_> = entry
            .commands
            .iter()
            .filter(|command| eligible(command))
            .map(|command| command.id.clone())
            .collect();
        match (self.command, &ids[..]) {
            (Some(id), _) => Ok((details, id)),
            (None, [only]) => Ok((details, only.clone())),
            (None, []) => Err(refusal(
                format!("lease {} is {} and has no such command", self.lease, entry.state),
                "`host-harness run --detach` starts one",
            )),
            (None, _) => Err(refusal(
                format!("lease {} has {} commands", self.lease, ids.len()),
                format!("add the id of one: {}", ids.join(", ")),
            )),
        }
    }
}
