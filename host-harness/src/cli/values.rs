//! Parsers for the values of options.

use std::path::PathBuf;

use bridge_wire::duration;

/// A span of time above zero, in milliseconds.
pub fn millis(text: &str) -> Result<u64, String> {
    millis_or_zero(text)
        .ok()
        .filter(|ms| *ms > 0)
        .ok_or_else(|| "give a number above zero and a unit, such as 500ms, 30s, 10m or 2h".into())
}

/// The same, in whole seconds.
pub fn whole_seconds(text: &str) -> Result<u64, String> {
    let whole = millis(text).ok().filter(|ms| ms.is_multiple_of(1000));
    whole.ok_or_else(|| "give whole seconds above zero, with a unit, such as 30s, 10m or 2h".into())
}

/// An amount above zero, in billionths of a US dollar.
pub fn nano_usd(text: &str) -> Result<u64, String> {
    bridge_leases::limits::parse_usd(text)
        .ok_or_else(|| "give US dollars above zero, with a point, such as 2 or 0.50".into())
}

pub fn millis_or_zero(text: &str) -> Result<u64, String> {
    duration::parse_ms(text).ok_or_else(|| format!("give {}", duration::RULE))
}

/// `NAME=VALUE`, or `NAME` for its value here, which keeps a secret off the command line.
pub fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var(text)
            .map(|value| (text.into(), value))
            .map_err(|_| format!("{text} is not set here; write {text}=VALUE")),
    }
}

/// A path, with the leading `~/` that a shell leaves alone after `=` and in a completion.
pub fn path(text: &str) -> PathBuf {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => text.into(),
    }
}

/// `INT`, `sigint` or `2`, as `SIGINT`.
pub fn signal(text: &str) -> Result<String, String> {
    use bridge_wire::command::{signal_name, signal_number};
    let name = text.parse().map_or_else(
        |_| format!("SIG{}", text.to_uppercase().trim_start_matches("SIG")),
        signal_name,
    );
    signal_number(&name)
        .map(|_| name)
        .ok_or_else(|| "give a signal's name or number, such as INT, TERM or 9".into())
}
