//! The lease that a subcommand acts on: the one that was typed, or else the project's.

use anyhow::Result;
use bridge_wire::ids::LeaseId;
use host_harness::Config;

use super::site::Site;
use crate::cli::global::Global;
use crate::cli::print::refusal;
use crate::cli::target::Target;
use crate::cli::{config_file, lookup};

/// The lease's bridge, and its name or the start of its id.
pub async fn lease(global: &Global, typed: Option<String>) -> Result<(Target, String)> {
    let given = config_file::of(global)?;
    let (config, id) = match (own(global, &given), typed) {
        (own, None) => own?,
        // Hints name the project's lease, which may be on the bridge that `sandbox.toml` names.
        (Ok((config, id)), Some(typed)) if typed.split('@').next() == Some(&id) => (config, typed),
        (_, Some(typed)) => (given, typed),
    };
    Ok((Target::lasting(global, config).await?, id))
}

/// The same, for a subcommand that takes more words after its lease. If `first` names no lease and the
/// project has one, it is given back as the first of those.
pub async fn lease_or_word(
    global: &Global,
    first: Option<String>,
) -> Result<(Target, String, Option<String>)> {
    let given = config_file::of(global)?;
    let (config, id, first) = match (own(global, &given), first) {
        (own, None) => own.map(|(config, id)| (config, id, None))?,
        (Err(_), Some(first)) => (given, first, None),
        (Ok((config, id)), Some(first)) if first.split('@').next() == Some(&id) => {
            (config, first, None)
        }
        (Ok((config, id)), Some(first)) => {
            let target = Target::lasting(global, given).await?;
            if names_a_lease(&target, &first).await? {
                return Ok((target, first, None));
            }
            (config, id, Some(first))
        }
    };
    Ok((Target::lasting(global, config).await?, id, first))
}

async fn names_a_lease(Target { environment, .. }: &Target, word: &str) -> Result<bool> {
    let name = word.split('@').next().unwrap_or(word);
    Ok(name.parse::<LeaseId>().is_ok()
        && (!lookup::saved(environment, name)?.is_empty()
            || environment.show_if_known(name).await?.is_some()))
}

fn own(global: &Global, given: &Config) -> Result<(Config, String)> {
    let site = Site::find(global, given.clone())?;
    let id = site.peek()?.lease.ok_or_else(|| {
        refusal(
            "no lease is named, and this project has no sandbox on this bridge yet",
            "`host-harness exec` makes one, and `host-harness lease list` shows the others",
        )
    })?;
    Ok((site.config, id))
}
