//! Tells a person what a sync or a pull did, and what it left alone.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use host_harness::words::{overwriting, shown, some_of};
use host_harness::{Plan, Pulled, Unpulled};
use serde_json::json;

use crate::cli::print::{self, refusal};

fn warn(text: String, hint: impl std::fmt::Display) {
    print::warning(text);
    print::remark("  hint", hint);
}

pub fn plan(plan: &Plan, as_json: bool) -> Result<()> {
    if !plan.unpulled.is_empty() {
        warn(
            format!(
                "this would overwrite work in the sandbox that was never pulled: {}",
                some_of(&plan.unpulled)
            ),
            "to bring it back first, run with `--pull .` and without `--sync`",
        );
    }
    if as_json {
        let all = |paths: &[PathBuf]| paths.iter().map(|path| shown(path)).collect::<Vec<_>>();
        return print::json(&json!({
            "added": all(&plan.added),
            "updated": all(&plan.updated),
            "deleted": all(&plan.deleted),
            "unpulled": all(&plan.unpulled),
        }));
    }
    let lists = [("add", &plan.added), ("update", &plan.updated), ("delete", &plan.deleted)];
    let lines = lists.iter().flat_map(|(verb, paths)| {
        paths.iter().map(move |path| format!("{verb} {}\n", shown(path)))
    });
    print::bytes(lines.collect::<String>().as_bytes())
}

pub fn unpulled(unpulled: Unpulled) {
    let (warning, saved) = overwriting(unpulled);
    warn(warning, saved);
}

pub fn git_left_out(paths: &[PathBuf]) {
    if !paths.is_empty() {
        let text = format!(
            "left out {}: nothing is written into a .git unless you name it",
            some_of(paths)
        );
        print::note(text);
    }
}

/// Says whether the pull went without a clash.
pub fn pulled(pulled: &Pulled) -> Result<bool> {
    if let Some(folder) = &pulled.synced_elsewhere {
        let text =
            format!("this sandbox was synced from {}; only a pull there is a merge", shown(folder));
        print::note(text);
    }
    git_left_out(&pulled.git_left_out);
    if !pulled.ignored_left_out.is_empty() {
        warn(
            format!(
                "left out {}, which git ignores and you have your own version of",
                some_of(&pulled.ignored_left_out)
            ),
            "to merge such a folder, or a file in it, name that with --pull",
        );
    }
    for clash in &pulled.clashes {
        let theirs = match &clash.beside {
            Some(beside) => format!("the sandbox's version is in {}", shown(beside)),
            None => "the sandbox deleted it".into(),
        };
        print::remark(
            "clash",
            format!("{} changed on both sides; yours stays, and {theirs}", shown(&clash.path)),
        );
    }
    if pulled.clashes.iter().any(|clash| clash.beside.is_some()) {
        print::remark("  hint", "take what you want from each copy, then delete it");
    }
    if io::stderr().is_terminal() {
        print::remark("pulled", summary(pulled));
    }
    if !pulled.unreadable.is_empty() {
        return Err(refusal(
            format!("the sandbox can't read {}", some_of(&pulled.unreadable)),
            "check the modes there, and that nothing is deleting files",
        ));
    }
    if !pulled.unmatched.is_empty() {
        return Err(refusal(
            format!("nothing in the workspace matches {}", some_of(&pulled.unmatched)),
            "check the path, which starts from the workspace; in a glob, only `**` crosses folders",
        ));
    }
    Ok(pulled.clashes.is_empty())
}

fn summary(pulled: &Pulled) -> String {
    let counts = [
        (pulled.added.len(), "added"),
        (pulled.updated.len(), "updated"),
        (pulled.deleted.len(), "deleted"),
        (pulled.clashes.len(), "clashed"),
    ];
    let parts = counts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, what)| format!("{count} {what}")).collect();
    match &pulled.saved_in {
        _ if parts.is_empty() => "no changes".into(),
        Some(folder) => format!("{}; earlier versions are in {}", parts.join(", "), shown(folder)),
        None => parts.join(", "),
    }
}
