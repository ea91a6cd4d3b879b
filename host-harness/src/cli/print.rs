//! Writing to the terminal: results on stdout, and everything else on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use host_harness::word;

pub use host_harness::words::refusal;
use host_harness::words::{Described, described};
use host_harness::{Observer, Severity, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::progress;

static REMARKS_HIDDEN: AtomicBool = AtomicBool::new(false);
static HAS_NAMED_KEPT_WORK: AtomicBool = AtomicBool::new(false);

/// Writes to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    match progress::above(|| stdout.write_all(bytes).and_then(|()| stdout.flush())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("stdout can't be written"),
    }
}

pub fn line(text: impl Display) -> Result<()> {
    bytes(format!("{text}\n").as_bytes())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// For a completion, where a remark would land in the middle of the line that is being typed.
pub fn hide_remarks() {
    REMARKS_HIDDEN.store(true, Ordering::Relaxed);
}

/// Writes a labelled line on stderr.
pub fn remark(label: &str, text: impl Display) {
    if REMARKS_HIDDEN.load(Ordering::Relaxed) {
        return;
    }
    // In raw mode a terminal doesn't return the carriage itself.
    let end = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
    _ = progress::above(|| io::stderr().write_all(format!("{label}: {text}{end}").as_bytes()));
}

pub fn note(text: impl Display) {
    remark("note", text);
}

pub fn warning(text: impl Display) {
    remark("warning", text);
}

/// Says where a sandbox's work is kept, if any is.
pub fn kept_work(note: Option<String>) {
    if let Some(note) = note {
        HAS_NAMED_KEPT_WORK.store(true, Ordering::Relaxed);
        remark("note", harmless(&note));
    }
}

pub fn has_named_kept_work() -> bool {
    HAS_NAMED_KEPT_WORK.load(Ordering::Relaxed)
}

/// Writes the cause and then the hint on stderr.
pub fn error(error: &anyhow::Error) -> Described {
    let described = described(error);
    described.message.lines().for_each(|line| remark("error", line));
    described.hint.as_ref().inspect(|hint| remark("  hint", hint));
    described
}

/// Text without its control characters, since a sandbox may have written it.
pub fn harmless(text: &str) -> String {
    text.replace(char::is_control, "?")
}

/// Rows in columns, under a heading.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    rows.iter().try_for_each(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| harmless(cell) + &" ".repeat(width + 2 - cell.chars().count()));
        line(cells.collect::<String>().trim_end())
    })
}

/// Says in a JSON object how a command ended, if it has.
pub fn add_status(shown: &mut Value, status: Option<&Status>) {
    let (code, signal) = match status {
        Some(Status::Exited(code)) => (Some(code), None),
        Some(Status::Signalled(signal)) => (None, Some(signal)),
        _ => (None, None),
    };
    shown["exitCode"] = json!(code);
    shown["signal"] = json!(signal);
    shown["timedOut"] = json!(status == Some(&Status::TimedOut));
}

/// Shows the plugin's log on stderr.
pub struct Log;

impl Observer for Log {
    fn log(&self, severity: Severity, message: &str) {
        // That line is for a host's log. A person has `usage`, and a command's stderr stays its own.
        if severity == Severity::Info && message.contains("cost an estimated") {
            return;
        }
        if severity == Severity::Info { note(message) } else { remark(&word(severity), message) }
    }
}
