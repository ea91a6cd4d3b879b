//! `usage`: what the bridge's sandboxes have cost.

mod formats;
mod since;

use clap::{Args, ValueEnum};
use host_harness::Grouping;

use super::global::{Global, Outcome};
use super::print::{self, refusal};
use super::progress;
use super::target::Target;

#[derive(Args)]
pub struct Usage {
    /// How far back to go, such as 7d or 2026-12-01. It counts whole days, in UTC
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = since::parse)]
    since: u64,
    /// What each row stands for
    #[arg(long, value_enum, value_name = "WHAT", default_value_t)]
    by: By,
    /// Print the rows as CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum By {
    #[default]
    Day,
    Agent,
    Environment,
    Issue,
}

impl Usage {
    pub async fn run(self, global: &Global) -> Outcome {
        if self.csv && global.json {
            return Err(refusal("--csv and --json were both given", "choose one"));
        }
        let (by, heading) = match self.by {
            By::Day => (Grouping::Day, "day"),
            By::Agent => (Grouping::Agent, "agent"),
            By::Environment => (Grouping::Environment, "environment"),
            By::Issue => (Grouping::Issue, "issue"),
        };
        let target = Target::open(global).await?;
        let environment = &target.environment;
        let report = &progress::during("adding up", environment.usage(self.since, by)).await?;
        if global.json {
            print::json(&formats::json(report, heading))?;
        } else if self.csv {
            print::bytes(&formats::csv(report, by, heading)?)?;
            print::note(formats::caveat(report));
        } else {
            formats::print_table(report, heading)?;
            let local = if target.is_local { " Sandboxes on this machine are free." } else { "" };
            print::line(format!("\n{}{local}", formats::caveat(report)))?;
        }
        Ok(0)
    }
}
