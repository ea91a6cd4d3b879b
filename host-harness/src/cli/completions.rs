//! Completions. The script asks this program at each Tab, so that it can offer leases too.

use std::time::Duration;

use anyhow::{Context, Result};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};
use host_harness::Environment;

use super::global::{Global, Outcome};
use super::target::Target;
use super::{print, values};

const PROGRAM: &str = "host-harness";
/// Set by the script, to the shell's name.
const VARIABLE: &str = "HOST_HARNESS_COMPLETE";
/// How long a Tab may wait for the bridge.
const TIME_LIMIT: Duration = Duration::from_secs(3);

pub fn print_script(shell: Shell) -> Outcome {
    let shells = Shells::builtins();
    let mut script = Vec::new();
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
    ArgValueCandidates::new(|| {
        let ids = ask(async |environment| {
            let page = environment.list(None, 1000, false).await?;
            Ok(page.leases.into_iter().map(|view| view.lease.id).collect())
        });
        ids.unwrap_or_default()
    })
}

/// Completes an argument with the snapshots' names.
pub fn snapshots() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let names = ask(async |environment| {
            Ok(environment.list_snapshots().await?.into_iter().map(|it| it.name).collect())
        });
        names.unwrap_or_default()
    })
}

/// Asks the bridge that the unfinished line means.
fn ask(
    names: impl AsyncFnOnce(Environment) -> Result<Vec<String>>,
) -> Result<Vec<CompletionCandidate>> {
    let [config, state] =
        ["--config", "--state-dir"].map(|it| typed(it).as_deref().map(values::path));
    let global =
        &Global { company: typed("--company"), ..Global::from_variables_and(config, state)? };
    let has_none = match &global.config {
        Some(path) => path.as_os_str() == "-",
        None => !global.state_folder()?.exists(),
    };
    if has_none {
        return Ok(Vec::new());
    }
    print::hide_remarks();
    let list = async {
        let target = Target::open(global).await?;
        names(target.environment.clone().limited_to(TIME_LIMIT)).await
    };
    let names =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(list)?;
    Ok(names.into_iter().map(CompletionCandidate::new).collect())
}

/// The value of an option on the unfinished line, which clap would not parse.
fn typed(option: &str) -> Option<String> {
    let words: Vec<_> = std::env::args_os().filter_map(|word| word.into_string().ok()).collect();
    // Bash gives the `=` of `--config=FILE` as a word of its own.
    let parts = words.iter().flat_map(|word| word.splitn(2, '=')).filter(|part| !part.is_empty());
    parts.skip_while(|part| *part != option).nth(1).map(Into::into)
}
