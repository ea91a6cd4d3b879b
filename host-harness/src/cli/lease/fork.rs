//! `lease fork`: new leases that start with another's files.

use std::pin::pin;

use anyhow::Result;
use bridge_wire::ids::LeaseId;
use clap::Args;
use host_harness::{Environment, LeaseRequest, Sandbox};
use host_worker::shapes;
use serde_json::{Value, json};

use crate::cli::global::Outcome;
use crate::cli::interrupts::Interrupts;
use crate::cli::parting::{self, Afterwards};
use crate::cli::shape::bounds::Lifetime;
use crate::cli::{acquiring, completions, lookup, print, progress};

const FROM_HISTORY_ALONE: &str = "the fork gets the workspace alone: its source's variables, secrets and other files are not in the history";

#[derive(Args)]
pub struct Fork {
    /// A lease [default: the project's]
    #[arg(add = completions::leases())]
    pub id: Option<String>,
    /// How many to make. If one fails, none is left
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    count: u32,
    /// Call the fork this, in place of a random id. Several are NAME-1, NAME-2 and so on
    #[arg(long)]
    name: Option<LeaseId>,
    /// Give it the workspace as it was after this step of its history. The lease may have ended
    #[arg(long, value_name = "ID")]
    at: Option<u64>,
    #[command(flatten)]
    lifetime: Lifetime,
}

impl Fork {
    pub async fn run(self, environment: &Environment, id: &str, as_json: bool) -> Outcome {
        let source = lookup::sandbox(environment, id).await?;
        let mut request = LeaseRequest::by_hand(acquiring::RUN);
        request.name = self.name.map(|name| name.to_string());
        self.lifetime.add_to(&mut request);
        let interrupts = &mut Interrupts::catch()?;
        let forking = async {
            let Some(step) = self.at else { return source.fork(&request, self.count).await };
            let history = source.history().await?;
            if !history.forks_whole(history.step(step)?) {
                print::note(FROM_HISTORY_ALONE);
            }
            history.fork(step, &request, self.count).await
        };
        let mut forking = pin!(progress::during("copying the sandbox", forking));
        let Some(forks) = interrupts.unless(&mut forking).await.transpose()? else {
            acquiring::say_waiting("the copy");
            let forks = interrupts.unless(forking).await.and_then(Result::ok).unwrap_or_default();
            discard(&forks, interrupts).await;
            return Ok(interrupts.status().unwrap_or_default());
        };
        let shown = print_ids(&forks, as_json);
        if shown.is_err() {
            discard(&forks, interrupts).await;
        }
        shown.map(|()| 0)
    }
}

fn print_ids(forks: &[Sandbox], as_json: bool) -> Result<()> {
    let grants = forks.iter().map(|fork| shapes::grant(fork.grant()));
    match as_json {
        true => print::json(&json!({ "leases": grants.collect::<Value>() })),
        false => forks.iter().try_for_each(|fork| print::line(fork.id())),
    }
}

async fn discard(forks: &[Sandbox], interrupts: &mut Interrupts) {
    for fork in forks {
        parting::part(fork, Afterwards::Discard, interrupts).await;
    }
}
