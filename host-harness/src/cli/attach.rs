//! Commands that outlast an invocation: `run --detach`, `attach` and `kill`.

use anyhow::Result;
use clap::Args;
use host_harness::{
    Command, CommandView, Control, Environment, LeaseState, LeaseView, Sandbox, random, word,
};
use serde_json::json;

use super::global::{Global, Outcome};
use super::help::OWN_FAILURE;
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::relay::{self, Relay};
use super::target::Target;
use super::{budget, completions, lookup, progress, values};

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
        let environment = &Target::open(global).await?.environment;
        let (view, id) = self.which.resolve_for_reading(environment).await?;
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
        let environment = &Target::open(global).await?.environment;
        let (LeaseView { lease, .. }, id) =
            self.which.resolve(environment, |command| command.status.is_none()).await?;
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
    pub async fn resolve_for_reading(
        self,
        environment: &Environment,
    ) -> Result<(LeaseView, String)> {
        let (view, id) = self.resolve(environment, |command| command.detached).await?;
        let is_detached = view.commands.iter().any(|it| it.id == id && it.detached);
        if view.held_until().is_some() && !is_detached {
            return Err(refusal(
                format!("command {id} is not detached, and a run holds its lease"),
                "its output goes to that run",
            ));
        }
        Ok((view, id))
    }

    async fn resolve(
        self,
        environment: &Environment,
        eligible: fn(&CommandView) -> bool,
    ) -> Result<(LeaseView, String)> {
        let view = lookup::view(environment, &self.lease).await?;
        if view.state == LeaseState::Asleep {
            return Err(refusal(
                format!("lease {} is asleep, so it has no commands", self.lease),
                "a sleep keeps files, but neither processes nor their output",
            ));
        }
        let ids: Vec<_> = view
            .commands
            .iter()
            .filter(|command| eligible(command))
            .map(|command| command.id.clone())
            .collect();
        match (self.command, &ids[..]) {
            (Some(id), _) => Ok((view, id)),
            (None, [only]) => Ok((view, only.clone())),
            (None, []) => Err(refusal(
                format!("lease {} is {} and has no such command", self.lease, word(view.state)),
                "`host-harness run --detach` starts one",
            )),
            (None, _) => Err(refusal(
                format!("lease {} has {} commands", self.lease, ids.len()),
                format!("add the id of one: {}", ids.join(", ")),
            )),
        }
    }
}
