//! Completions. The script asks this program at each Tab, so that it can offer leases too.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};

use super::global::{Global, Outcome};
use super::target::{Leases, Target};
use super::{print, values};

const PROGRAM: &str = "host-harness";
/// Set by the script, to the shell's name.
const VARIABLE: &str = "HOST_HARNESS_COMPLETE";
/// How long a Tab may wait for the bridge.
const TIME_LIMIT: Duration = Duration::from_secs(3);

pub fn print_script(shell: Shell) -> Outcome {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("that shell is not known")?;
    completer.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)?;
    print::bytes(&script).map(|()| 0)
}

/// If it is the script that has started this process, prints the candidates and exits.
pub fn answer_the_shell(grammar: fn() -> clap::Command) {
    CompleteEnv::with_factory(grammar).var(VARIABLE).complete();
}

/// Completes an argument with the live leases.
pub fn leases() -> ArgValueCandidates {
    ArgValueCandidates::new(|| live_leases().unwrap_or_default())
}

fn live_leases() -> Result<Vec<CompletionCandidate>> {
    let global = &Global::from_variables_and(typed("--config"), typed("--state-dir"))?;
    let has_none = match &global.config {
        Some(path) => path.as_os_str() == "-",
        None => !global.state_folder()?.exists(),
    };
    if has_none {
        return Ok(Vec::new());
    }
    print::hide_remarks();
    let list = Target::with(global, Leases::Lasting, async |target| {
        Ok(target.environment().limited_to(TIME_LIMIT).list(None, 1000, false).await?)
    });
    let page =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(list)?;
    Ok(page.entries.into_iter().map(|entry| CompletionCandidate::new(entry.lease.id)).collect())
}

/// The value of an option on the unfinished line, which clap would not parse.
fn typed(option: &str) -> Option<PathBuf> {
    let words: Vec<_> = std::env::args_os().filter_map(|word| word.into_string().ok()).collect();
    // Bash gives the `=` of `--config=FILE` as a word of its own.
    let parts = words.iter().flat_map(|word| word.splitn(2, '=')).filter(|part| !part.is_empty());
    parts.skip_while(|part| *part != option).nth(1).map(values::path)
}
