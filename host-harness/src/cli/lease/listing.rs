//! `lease list` and `lease gc`: the bridge's register.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::StreamExt;
use host_harness::words::span;
use host_harness::{Closed, Ending, Environment, LeaseState, LeaseView, Page, Sandbox, SavedWork};
use serde_json::{Value, json};

use super::table;
use crate::cli::{print, progress, values};

/// How many sandboxes are asked for their commands at once, and how long each may take.
const AT_ONCE: usize = 64;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const MOST_LISTED: u32 = 1000;

#[derive(Args)]
pub struct List {
    /// How many leases to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_LISTED)))]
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
    /// Destroy them as `lease destroy` does, and don't only list them
    #[arg(short, long)]
    yes: bool,
}

impl List {
    pub async fn run(self, environment: &Environment, as_json: bool) -> Result<()> {
        let page = progress::during("listing leases", self.page(environment)).await?;
        let mut saved = match environment.state_folder().filter(|_| self.after.is_none()) {
            Some(state) => SavedWork::all(state)?,
            None => Vec::new(),
        };
        let older = saved.drain(..saved.len().saturating_sub(self.limit as usize)).count();
        if as_json {
            let leases: Value = page.leases.iter().map(table::json).collect();
            let saved: Value = saved.iter().map(table::saved_json).collect();
            return print::json(&json!({ "leases": leases, "saved": saved, "next": page.next }));
        }
        table::print(&page.leases, &saved)?;
        if older > 0 {
            print::note(format!("older work is saved too, from {older} leases: raise --limit"));
        }
        if self.after.is_none() {
            name_kept_histories(environment).await;
        }
        page.next.inspect(|next| print::note(format!("there are more: add --after {next}")));
        Ok(())
    }

    /// No command touches the register, so only a running lease can say whether it is busy.
    async fn page(&self, environment: &Environment) -> Result<Page> {
        let mut page = environment.list(self.after.as_deref(), self.limit, self.all).await?;
        let brief = &environment.clone().limited_to(TIME_LIMIT);
        let running = page.leases.iter_mut().filter(|view| view.state == LeaseState::Running);
        let fill_in = async |view: &mut LeaseView| match brief.show(&view.lease.id).await {
            Ok(shown) => view.commands = shown.commands,
            Err(error) => print::warning(format!(
                "whether {} is busy is not known: {}",
                view.lease.id, error.message
            )),
        };
        futures_util::stream::iter(running).map(&fill_in).buffer_unordered(AT_ONCE).count().await;
        Ok(page)
    }
}

/// A lease that has ended is in no plain listing, and its owner may not know its id.
async fn name_kept_histories(environment: &Environment) {
    let has_work =
        |view: &LeaseView| view.state == LeaseState::Ended && view.history.kept.is_some();
    let Ok(page) = environment.list(None, MOST_LISTED, true).await else { return };
    // The register is not told when a history is deleted.
    let confirm = async |view: LeaseView| environment.show(&view.lease.id).await.ok();
    let listed = futures_util::stream::iter(page.leases.into_iter().filter(has_work));
    let shown: Vec<_> = listed.map(confirm).buffered(AT_ONCE).collect().await;
    let ids = Vec::from_iter(shown.into_iter().flatten().filter(has_work).map(|it| it.lease.id));
    if !ids.is_empty() {
        print::note(format!(
            "these have ended, and their histories have work that `lease show` says how to get: {}",
            ids.join(", ")
        ));
    }
}

impl Gc {
    pub async fn run(self, environment: &Environment, as_json: bool) -> Result<()> {
        let finding = environment.forgotten(self.idle);
        let mut entries = progress::during("looking for idle leases", finding).await?;
        if self.yes {
            entries = progress::during("destroying them", close(environment, entries)).await?;
        }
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
        table::print(&entries, &[])?;
        match self.yes {
            true => print::line(format!("destroyed {}", entries.len())),
            false => print::line(format!("would destroy {}; add --yes to do it", entries.len())),
        }
    }
}

/// Gives those that were still unused, and so have ended.
async fn close(environment: &Environment, leases: Vec<LeaseView>) -> Result<Vec<LeaseView>> {
    let close = async |view: LeaseView| {
        let closed = Sandbox::of(environment, view.lease.clone()).close_if_unused().await?;
        print::kept_work(closed.note(&view.lease.id));
        Ok(matches!(closed, Closed::Ended(Ending::Destroyed, _)).then_some(view))
    };
    let closed: Vec<_> =
        futures_util::stream::iter(leases).map(close).buffered(AT_ONCE).collect().await;
    closed.into_iter().filter_map(Result::transpose).collect()
}
