//! Pieces of the messages that front ends give a person or an agent.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bridge_transfer::{Plan, Pulled, Unpulled};
use host_runtime::{Error, KeptStep, Status, Step, StepCause};
use serde::Serialize;

/// How many paths a remark names.
const NAMED: usize = 10;

/// An error in a front end's own words, with its fix.
pub fn refusal(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Error::refusal(message, hint).into()
}

/// A failure with all of its causes, as `--json` gives it.
#[derive(Serialize)]
pub struct Described {
    code: String,
    pub message: String,
    pub hint: Option<String>,
}

pub fn described(error: &anyhow::Error) -> Described {
    let ours = error.downcast_ref::<Error>();
    let causes = error.chain().map(|cause| {
        cause.downcast_ref::<Error>().map_or_else(|| cause.to_string(), |ours| ours.message.clone())
    });
    Described {
        code: ours.map_or("other", |ours| &ours.code).into(),
        message: causes.collect::<Vec<_>>().join(": "),
        hint: ours.and_then(|ours| ours.hint.clone()),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A path on one line. A sandbox may have chosen its bytes, which a terminal must not obey.
pub fn shown(path: &Path) -> String {
    match path.to_str().filter(|text| !text.contains(char::is_control)) {
        Some(text) => text.into(),
        None => format!("\"{}\"", path.as_os_str().as_bytes().escape_ascii()),
    }
}

pub fn some_of(paths: &[PathBuf]) -> String {
    let named = paths.iter().take(NAMED).map(|path| shown(path)).collect::<Vec<_>>().join(", ");
    match paths.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// A warning that a sync overwrites work, and where that is saved.
pub fn overwriting(Unpulled { paths, saved_in, .. }: Unpulled) -> (String, String) {
    let hint = match saved_in {
        Some(folder) => format!("the sandbox's versions are saved in {}", shown(&folder)),
        None => "the sandbox had deleted them, or they have a copy elsewhere".into(),
    };
    (format!("overwriting work in the sandbox that was never pulled: {}", some_of(&paths)), hint)
}

/// What a sync skipped, and what it saved besides the work that it has warned of.
pub fn sync_notes(plan: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    if !plan.unreadable.is_empty() {
        let paths = some_of(&plan.unreadable);
        notes.push(format!("skipped {paths}, which can't be read here or in the sandbox"));
    }
    if let Some(folder) = plan.saved_in.as_ref().filter(|_| !plan.superseded.is_empty()) {
        notes.push(format!(
            "{} changed here after a pull; what the sandbox had is saved in {}",
            some_of(&plan.superseded),
            shown(folder)
        ));
    }
    notes
}

/// What a pull leaves out without that being a failure.
pub fn pull_notes(pulled: &Pulled) -> Vec<String> {
    let ignored = "what is ignored or can be built again comes only if you name it";
    let changed = "it was pulled before and has changed here since; `host-harness pull --again` takes it anew";
    let notes = [
        git_left_out(&pulled.git_left_out),
        left_out(&pulled.ignored_left_out, ignored),
        left_out(&pulled.changed_since, changed),
        beyond_patch(&pulled.beyond_patch),
    ];
    notes.into_iter().flatten().collect()
}

fn beyond_patch(entries: &[(PathBuf, u32)]) -> Option<String> {
    let named = entries.iter().map(|(path, mode)| format!("{} ({mode:03o})", shown(path)).into());
    let named = some_of(&Vec::from_iter(named));
    (!entries.is_empty())
        .then(|| format!("a patch can't show these modes and empty folders: {named}"))
}

pub fn git_left_out(paths: &[PathBuf]) -> Option<String> {
    left_out(paths, "nothing is written into a .git unless you name it")
}

fn left_out(paths: &[PathBuf], why: &str) -> Option<String> {
    (!paths.is_empty()).then(|| format!("left out {}: {why}", some_of(paths)))
}

/// What a step came after, on one line. A sandbox may have chosen the words.
pub fn step_in_words(step: &Step) -> String {
    let command = step.command.as_deref().unwrap_or_default().replace(char::is_control, " ");
    match step.cause {
        StepCause::Start => "(its sandbox started)".into(),
        StepCause::Background => "(no command)".into(),
        StepCause::Transfer => "(files were sent)".into(),
        StepCause::Command | StepCause::Running | StepCause::Undo => command,
    }
}

/// How a step's command ended, or that it had not by then.
pub fn step_status(step: &Step) -> String {
    match &step.status {
        None if step.cause == StepCause::Running => "midway".into(),
        None => "-".into(),
        Some(status) => status_in_words(status),
    }
}

pub fn status_in_words(status: &Status) -> String {
    match status {
        Status::Exited(code) => format!("exited {code}"),
        Status::Signalled(signal) => format!("ended by {signal}"),
        Status::TimedOut => "timed out".into(),
        Status::Detached => "finished".into(),
    }
}

/// The first `most` paths that a step changed, and how many more it did.
pub fn step_files(step: &Step, most: usize) -> String {
    let named = Vec::from_iter(step.paths.iter().take(most).map(|path| shown(Path::new(path))));
    match step.files.saturating_sub(named.len() as u64) {
        0 if named.is_empty() => "-".into(),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// What is left of a sandbox that has gone, and the commands that bring it back.
pub fn kept_in_words(KeptStep { lease, step, until: ends_at }: &KeptStep) -> String {
    let id = &lease.id;
    format!(
        "the history of {id} has the work of a sandbox that has gone, and expires {}: `host-harness recover {id} --at {step}` brings it back, and so do `pull` and `fetch`",
        until(*ends_at)
    )
}

/// What the patch of a step can't show.
pub fn step_diff_note(forecast: &Pulled) -> Option<String> {
    let paths = &forecast.ignored_left_out;
    (!paths.is_empty())
        .then(|| format!("the step also changed {}, which no patch shows", some_of(paths)))
}

pub fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// A span of time in its two largest units, such as `3h 5m` or `45d 2h`.
pub fn span(ms: u64) -> String {
    let all = ms / 1000;
    let units =
        [(all / 86_400, 'd'), (all / 3600 % 24, 'h'), (all / 60 % 60, 'm'), (all % 60, 's')];
    let parts = units.iter().filter(|(count, _)| *count > 0).take(2);
    let parts: Vec<_> = parts.map(|(count, unit)| format!("{count}{unit}")).collect();
    if parts.is_empty() { "0s".into() } else { parts.join(" ") }
}

/// How far off a time is, such as `in 3h 5m`.
pub fn until(epoch_ms: u64) -> String {
    format!("in {}", span(epoch_ms.saturating_sub(now_ms())))
}
