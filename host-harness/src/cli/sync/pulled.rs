//! Tells a person what a pull did or would do, and what it left alone.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use host_harness::words::{pull_notes, shown, some_of};
use host_harness::{Pulled, Undone};
use serde_json::{Value, json};

use super::report::{counted, names, print_lists};
use crate::cli::global::Outcome;
use crate::cli::print::{self, refusal};

/// For a pull after a command, whose stdout is that command's. It says whether there was no clash.
pub fn after_command(pulled: &Pulled) -> Result<bool> {
    notes(pulled);
    clashes(pulled, false);
    let Pulled { added, updated, merged, deleted, .. } = pulled;
    let is_all_new = updated.is_empty() && merged.is_empty() && deleted.is_empty();
    if io::stderr().is_terminal() || !is_all_new {
        let lists =
            [("added", added), ("replaced", updated), ("merged", merged), ("deleted", deleted)];
        for (label, paths) in lists.into_iter().filter(|(_, paths)| !paths.is_empty()) {
            print::remark(label, some_of(paths));
        }
        print::remark("pulled", summary(pulled));
    }
    refuse_shortfall(pulled).map(|()| pulled.clashes.is_empty())
}

/// For `pull`, which lists every file.
pub fn listed(pulled: &Pulled, is_dry_run: bool, as_json: bool) -> Outcome {
    if as_json {
        print::json(&to_json(pulled))?;
    } else {
        print_lists(&lists(pulled))?;
    }
    notes(pulled);
    clashes(pulled, is_dry_run);
    if !is_dry_run {
        print::remark("pulled", summary(pulled));
    }
    match refuse_shortfall(pulled) {
        // The result has them, and stdout may hold only one value.
        Err(error) if as_json => {
            print::error(&error);
            Ok(1)
        }
        whole => whole.map(|()| u8::from(!is_dry_run && !pulled.clashes.is_empty())),
    }
}

/// For `diff`, which has printed the changes themselves.
pub fn foretold(pulled: &Pulled) -> Result<()> {
    notes(pulled);
    clashes(pulled, true);
    refuse_shortfall(pulled)
}

pub fn undone(Undone { folder, changed, left, earlier_in, .. }: &Undone, as_json: bool) -> Outcome {
    if as_json {
        let mut result = to_json(changed);
        result["left"] = names(left).into();
        print::json(&result)?;
    } else {
        print_lists(&lists(changed))?;
    }
    if !left.is_empty() {
        print::warning(format!(
            "left {}: changed since the pull, or the earlier version is not kept",
            some_of(left)
        ));
        if let Some(earlier) = earlier_in {
            print::remark("  hint", format!("what the pull replaced is in {}", shown(earlier)));
        }
    }
    let pulled =
        changed.saved_in.as_deref().map(|it| format!("; what it had brought is in {}", shown(it)));
    print::remark(
        "undone",
        format!("the last pull into {}{}", shown(folder), pulled.unwrap_or_default()),
    );
    Ok(u8::from(!left.is_empty()))
}

fn lists(pulled: &Pulled) -> [(&str, &[PathBuf]); 4] {
    let Pulled { added, updated, merged, deleted, .. } = pulled;
    [("add", added), ("update", updated), ("merge", merged), ("delete", deleted)]
}

fn to_json(pulled: &Pulled) -> Value {
    let clashes = pulled.clashes.iter().map(
        |clash| json!({ "path": shown(&clash.path), "beside": clash.beside.as_deref().map(shown) }),
    );
    let left_out = [&pulled.git_left_out[..], &pulled.ignored_left_out, &pulled.changed_since];
    json!({
        "added": names(&pulled.added),
        "updated": names(&pulled.updated),
        "merged": names(&pulled.merged),
        "deleted": names(&pulled.deleted),
        "clashes": clashes.collect::<Value>(),
        "leftOut": names(&left_out.concat()),
        "unreadable": names(&[&pulled.unreadable[..], &pulled.unreadable_here].concat()),
        "unmatched": names(&pulled.unmatched),
        "savedIn": pulled.saved_in.as_deref().map(shown),
    })
}

fn notes(pulled: &Pulled) {
    if let Some(folder) = &pulled.synced_elsewhere {
        let folder = shown(folder);
        print::note(format!("this sandbox was synced from {folder}; only a pull there is a merge"));
    }
    pull_notes(pulled).into_iter().for_each(print::note);
}

fn clashes(pulled: &Pulled, is_to_come: bool) {
    for clash in &pulled.clashes {
        let theirs = match (&clash.beside, is_to_come) {
            (Some(beside), false) => format!("the sandbox's version is in {}", shown(beside)),
            (Some(_), true) => "a pull puts the sandbox's version beside it".into(),
            (None, _) => "the sandbox deleted it".into(),
        };
        let path = shown(&clash.path);
        print::remark("clash", format!("{path} changed on both sides; yours stays, and {theirs}"));
    }
    if !is_to_come && pulled.clashes.iter().any(|clash| clash.beside.is_some()) {
        print::remark("  hint", "take what you want from each copy, then delete it");
    }
}

fn refuse_shortfall(pulled: &Pulled) -> Result<()> {
    let Pulled { unreadable, unreadable_here, unmatched, .. } = pulled;
    let sides = [(unreadable, "the sandbox can't read"), (unreadable_here, "can't be read here")];
    let sides = sides.iter().filter(|(paths, _)| !paths.is_empty());
    let skipped =
        Vec::from_iter(sides.map(|(paths, why)| format!("{}, which {why}", some_of(paths))));
    if !skipped.is_empty() {
        Err(refusal(
            format!("skipped {}", skipped.join(", and ")),
            "check the owners and modes, and that nothing is deleting files",
        ))
    } else if !unmatched.is_empty() {
        Err(refusal(
            format!("nothing in the workspace matches {}", some_of(unmatched)),
            "check the path, which starts from the workspace; in a glob, only `**` crosses folders",
        ))
    } else {
        Ok(())
    }
}

fn summary(pulled: &Pulled) -> String {
    let counts = counted(&[
        (pulled.added.len(), "added"),
        (pulled.updated.len(), "updated"),
        (pulled.merged.len(), "merged"),
        (pulled.deleted.len(), "deleted"),
        (pulled.clashes.len(), "clashed"),
    ]);
    match &pulled.saved_in {
        Some(folder) => format!("{counts}; earlier versions are in {}", shown(folder)),
        None => counts,
    }
}
