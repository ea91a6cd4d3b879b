//! Commands that outlast an invocation: `run --detach`, `attach` and `kill`.

use anyhow::Result;
use clap::Args;
use host_harness::{Command, CommandView, Control, LeaseState, LeaseView, Sandbox, random, word};
use serde_json::json;

use super::global::{Global, Outcome};
use super::help::OWN_FAILURE;
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::project::choice;
use super::relay::{self, Relay};
use super::target::Target;
use super::{budget, command_ids, completions, lookup, progress, values};

#[derive(Args)]
pub struct Which {
    /// The lease's name or id [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// The name of a service or an agent, or a command's id or the start of it; not needed if the lease has only one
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
pub async fn start(global: &Global, sandbox: &Sandbox, command: &Command) -> Outcome {
    let lease = sandbox.lease();
    let id = random::hex::<8>()?;
    progress::during("starting the command", sandbox.environment().start(lease, &id, command))
        .await?;
    if global.json {
        return print::json(&json!({ "providerLeaseId": lease.id, "commandId": id })).map(|()| 0);
    }
    print::line(format!("{} {id}", lease.id))?;
    print::note(format!(
        "follow it with `host-harness attach {0} {id}`; `host-harness lease destroy {0}` ends the sandbox",
        lease.id
    ));
    Ok(0)
}

impl Attach {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, view, id) = self.which.resolve_for_reading(global).await?;
        let environment = &target.environment;
        let (console, peer) = relay::console(false);
        // Leaving must not end the command.
        let interrupts = &mut Interrupts::catch()?;
        let relay = Relay { interrupts, on_stop: Control::Detach, json: global.json };
        let lease = &view.lease;
        let following = relay.run(environment.attach(lease, &id, self.offset, console), peer);
        let budgeted = view.budget.map(|_| &*lease.id);
        let outcome = budget::watching(environment, budgeted, following).await;
        if budget::is_spent(environment, budgeted, interrupts).await {
            Ok(OWN_FAILURE)
        } else {
            outcome
        }
    }
}

impl Kill {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, LeaseView { lease, .. }, id) =
            self.which.resolve(global, |command| command.status.is_none()).await?;
        let environment = &target.environment;
        let control = self.signal.map_or(Control::Cancel, Control::Signal);
        progress::during("signalling the command", environment.signal(&lease, &id, &control))
            .await?;
        if global.json {
            print::json(&json!({ "providerLeaseId": lease.id, "commandId": id }))?;
        }
        Ok(0)
    }
}

impl Which {
    /// The lease, and the id of a command whose output is free to be read.
    pub async fn resolve_for_reading(self, global: &Global) -> Result<(Target, LeaseView, String)> {
        let (target, view, id) = self.resolve(global, |command| command.detached).await?;
        let is_detached = view.commands.iter().any(|it| it.id == id && it.detached);
        if view.held_until().is_some() && !is_detached {
            return Err(refusal(
                format!("command {id} is not detached, and a run holds its lease"),
                "its output goes to that run",
            ));
        }
        Ok((target, view, id))
    }

    async fn resolve(
        self,
        global: &Global,
        eligible: fn(&CommandView) -> bool,
    ) -> Result<(Target, LeaseView, String)> {
        let (target, lease, typed) = match self.command {
            None => choice::lease_or_word(global, self.lease).await?,
            typed => {
                choice::lease(global, self.lease).await.map(|(target, id)| (target, id, typed))?
            }
        };
        let view = lookup::view(&target.environment, &lease).await?;
        if view.state == LeaseState::Asleep {
            return Err(refusal(
                format!("lease {lease} is asleep, so it has no commands"),
                "a sleep keeps files, but neither processes nor their output",
            ));
        }
        let mut commands = Vec::from_iter(view.commands.iter().filter(|it| eligible(it)));
        if let Some(typed) = &typed {
            // Of a service's or an agent's starts, the latest is meant.
            let meant = commands.iter().rfind(|it| it.id == *typed || name_of(it) == Some(typed));
            match meant {
                Some(&meant) => commands = vec![meant],
                None => commands.retain(|command| command.id.starts_with(typed)),
            }
        }
        let id = match (&commands[..], typed) {
            ([only], _) => only.id.clone(),
            // One that has finished is not listed, and the runner may yet have it.
            ([], Some(id)) => id,
            ([], None) => {
                return Err(refusal(
                    format!("lease {lease} is {} and has no such command", word(view.state)),
                    "`host-harness run --detach` starts one",
                ));
            }
            (several, _) => {
                let shown = |it: &&CommandView| {
                    format!("{} ({})", it.id, name_of(it).unwrap_or(&it.program))
                };
                let listed = Vec::from_iter(several.iter().map(shown)).join(", ");
                return Err(refusal(
                    format!("lease {lease} has {} commands", several.len()),
                    format!("add the id of one: {}", print::harmless(&listed)),
                ));
            }
        };
        Ok((target, view, id))
    }
}

fn name_of(command: &CommandView) -> Option<&str> {
    command_ids::kind_and_name(&command.id).map(|(_, name)| name)
}
