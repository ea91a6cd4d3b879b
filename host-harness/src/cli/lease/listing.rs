//! `lease list` and `lease gc`: the bridge's register.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::StreamExt;
use host_harness::{Details, DetailsPage, Environment};
use serde_json::{Value, json};

use super::table;
use crate::cli::print::{self, span};
use crate::cli::{progress, values};

/// How many sandboxes are asked for their commands at once, and how long each may take.
const AT_ONCE: usize = 64;
const TIME_LIMIT: Duration = Duration::from_secs(10);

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
        let page = progress::during("listing leases", self.page(environment)).await?;
        if as_json {
            let leases: Value = page.leases.iter().map(table::json).collect();
            return print::json(&json!({ "leases": leases, "next": page.next }));
        }
        table::print(&page.leases)?;
        page.next
            .inspect(|next| print::remark("note", format!("there are more: add --after {next}")));
        Ok(())
    }

    /// No command touches the register, so only a running lease can say whether it is busy.
    async fn page(&self, environment: &Environment) -> Result<DetailsPage> {
        let mut page =
            environment.list_details(self.after.as_deref(), self.limit, self.all).await?;
        let brief = &environment.clone().limited_to(TIME_LIMIT);
        let running = page.leases.iter_mut().filter(|lease| lease.entry.state == "running");
        let fill_in =
            async |Details { entry, .. }: &mut Details| match brief.show(&entry.lease.id).await {
                Ok(shown) => entry.commands = shown.commands,
                Err(error) => print::remark(
                    "warning",
                    format!("whether {} is busy is not known: {}", entry.lease.id, error.message),
                ),
            };
        futures_util::stream::iter(running).map(&fill_in).buffer_unordered(AT_ONCE).count().await;
        Ok(page)
    }
}

impl Gc {
    pub async fn run(self, environment: &Environment, as_json: bool) -> Result<()> {
        let entries =
            progress::during("looking for idle leases", environment.collect(self.idle, self.yes))
                .await?;
        let entries: Vec<Details> = entries.into_iter().map(Into::into).collect();
        if as_json {
            let leases: Value = entries.iter().map(table::json).collect();
            return print::json(&json!({ "destroyed": self.yes, "leases": leases }));
        }
        if entries.is_empty() {
            return print::line(format!(
                "nothing to destroy: no lease of ours is unheld, not kept for reuse and idle for {}",
                span(self.idle)
            ));
        }
        table::print(&entries)?;
        match self.yes {
            true => print::line(format!("destroyed {}", entries.len())),
            false => print::line(format!("would destroy {}; add --yes to do it", entries.len())),
        }
    }
}
