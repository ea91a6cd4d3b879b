//! Tells a person what a sync did or would do.

use std::path::PathBuf;

use anyhow::Result;
use host_harness::words::{overwriting, shown, some_of, sync_notes};
use host_harness::{Plan, Unpulled};
use serde_json::{Value, json};

use crate::cli::print;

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
            "`host-harness pull` brings it back first",
        );
    }
    notes(plan);
    match as_json {
        true => print::json(&to_json(plan)),
        false => print_lists(&[
            ("add", &plan.added),
            ("update", &plan.updated),
            ("delete", &plan.deleted),
        ]),
    }
}

pub fn synced(plan: &Plan, as_json: bool) -> Result<()> {
    notes(plan);
    let Plan { added, updated, deleted, .. } = plan;
    let counts = [(added.len(), "added"), (updated.len(), "updated"), (deleted.len(), "deleted")];
    print::remark("synced", counted(&counts));
    if as_json { print::json(&to_json(plan)) } else { Ok(()) }
}

pub fn notes(plan: &Plan) {
    sync_notes(plan).into_iter().for_each(print::note);
}

fn to_json(plan: &Plan) -> Value {
    json!({
        "added": names(&plan.added),
        "updated": names(&plan.updated),
        "deleted": names(&plan.deleted),
        "unpulled": names(&plan.unpulled),
        "unreadable": names(&plan.unreadable),
    })
}

pub fn unpulled(unpulled: Unpulled) {
    let (warning, saved) = overwriting(unpulled);
    warn(warning, saved);
}

pub fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| shown(path)).collect()
}

/// A line for each path, after the verb of its list.
pub fn print_lists(lists: &[(&str, &[PathBuf])]) -> Result<()> {
    let lines = lists.iter().flat_map(|(verb, paths)| {
        paths.iter().map(move |path| format!("{verb} {}\n", shown(path)))
    });
    print::bytes(lines.collect::<String>().as_bytes())
}

pub fn counted(counts: &[(usize, &str)]) -> String {
    let parts = counts.iter().filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(parts.map(|(count, what)| format!("{count} {what}")));
    if parts.is_empty() { "no changes".into() } else { parts.join(", ") }
}
