//! Explaining a "command not found" whose program is on this machine, but not in the sandbox's view.

use std::path::{Path, PathBuf};

use host_harness::{Isolation, LeaseView, Sandbox, Spec};

use super::program_mounts::mounts_lacking;
use super::{search_path, tools};
use crate::cli::print;

/// The exit status of a missing program, from the runner and from a shell.
pub const NOT_FOUND: u8 = 127;
/// How much of a script is searched for the names of programs.
const WORDS: usize = 200;

/// Says how to show the first such program that `argv` names, if it names one.
pub async fn explain(sandbox: &Sandbox, argv: &[String]) {
    let Ok(LeaseView { spec, isolation, .. }) = sandbox.environment().show(sandbox.id()).await
    else {
        return;
    };
    // Only under bubblewrap and Landlock does a sandbox have this machine's system and no more.
    if !matches!(isolation, Isolation::Bubblewrap | Isolation::Landlock) || spec.image.is_some() {
        return;
    }
    let words =
        argv.iter().flat_map(|it| it.split(|c: char| c.is_whitespace() || ";&|()'\"`".contains(c)));
    let mut names = words.filter(|word| !word.is_empty()).take(WORDS);
    let Some((name, files)) = names.find_map(|name| Some((name, hidden(name, &spec)?))) else {
        return;
    };
    let mut with_tools = Spec::default();
    _ = tools::add_to(&mut with_tools);
    let lacking = files.iter().map(|file| match file.parent().is_some_and(tools::is_pyenv_shims) {
        true => (file, Vec::new()),
        false => (file, mounts_lacking(file, &with_tools.mounts)),
    });
    let Some((file, mounts)) = lacking.min_by_key(|(_, mounts)| !mounts.is_empty()) else { return };
    print::remark("error", format!("{name} is at {}, outside the sandbox's view", file.display()));
    let options: String = mounts.iter().flat_map(|mount| [" --mount ", mount]).collect();
    let fix = match mounts.is_empty() {
        true => "--tools, which shows the toolchains on your PATH".into(),
        false => format!("`--tools{options}`, which shows its files and keeps it on PATH"),
    };
    print::remark("  hint", format!("start the sandbox with {fix}"));
}

/// Where this machine has the program, if the sandbox sees it nowhere.
fn hidden(name: &str, spec: &Spec) -> Option<Vec<PathBuf>> {
    let files: Vec<_> = match name.contains('/') {
        true => Vec::from_iter(Some(PathBuf::from(name)).filter(|it| is_program(it))),
        false => search_path::programs(name).collect(),
    };
    let is_seen = |file: &PathBuf| mounts_lacking(file, &spec.mounts).is_empty();
    (!files.is_empty() && !files.iter().any(is_seen)).then_some(files)
}

fn is_program(path: &Path) -> bool {
    path.is_absolute()
        && path.is_file()
        && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}
