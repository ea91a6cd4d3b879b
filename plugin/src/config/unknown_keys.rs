//! Keys that a config does not have, and the ones that they may have been meant for.

use std::cell::LazyCell;

use serde_json::{Map, Value};

use super::schema::config_keys;
use crate::error::one_line;
use crate::wit::Finding;

/// The keys whose misspelling would leave a sandbox with more than its author meant.
const RESTRICTING: [&str; 8] = [
    "allowedHosts",
    "enableInternet",
    "protectedVariables",
    "hostTools",
    "history",
    "isolation",
    "maxDisk",
    "maxCostUsd",
];

/// How alike an unknown key and a known one must be, from 0 to 1, for a suggestion.
const NEAR: f64 = 0.8;
/// The same for a refusal, which must spare a key such as `provider` that only begins like one.
const SURE: f64 = 0.9;
/// A key within this many edits of one that restricts is taken for it, however unlike they begin.
const MOST_EDITS: usize = 2;

/// The warning for a key that is ignored.
pub fn ignored(key: &str, keys: &[String]) -> Finding {
    let suggestion =
        nearest(key, keys).map(|it| format!(" Did you mean {it}?")).unwrap_or_default();
    Finding {
        key: key.into(),
        message: format!("\"{}\" is not a known key and has no effect.{suggestion}", one_line(key)),
    }
}

/// An error for each key that is nearly one which restricts.
pub fn near_misses(given: &Map<String, Value>) -> Vec<Finding> {
    // A lease's metadata is laid over this config. Its keys are the host's to choose, and a lease
    // that exists must stay possible to release.
    if given.contains_key("sandboxId") {
        return Vec::new();
    }
    // The list of keys is slow to make, so it is made only for a key that may be a miss.
    let keys = LazyCell::new(config_keys);
    let miss = |key: &String| {
        let typed = plain(key);
        let meant = RESTRICTING.into_iter().find(|known| {
            strsim::levenshtein(&typed, &plain(known)) <= MOST_EDITS
                || likeness(&typed, known) >= SURE && nearest(key, &keys) == Some(known)
        })?;
        let message = format!(
            "\"{}\" is not a known key, and would restrict nothing: write {meant}, or remove it.",
            one_line(key)
        );
        Some(Finding { key: key.clone(), message })
    };
    given.keys().filter(|key| !RESTRICTING.contains(&key.as_str())).filter_map(miss).collect()
}

fn nearest<'a>(key: &str, keys: &'a [String]) -> Option<&'a str> {
    let typed = plain(key);
    let rated = keys.iter().rev().map(|known| (likeness(&typed, known), known.as_str()));
    rated.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|it| it.0 >= NEAR).map(|it| it.1)
}

fn plain(key: &str) -> String {
    key.chars()
        .filter(char::is_ascii_alphanumeric)
        .take(64)
        .collect::<String>()
        .to_ascii_lowercase()
}

/// `typed` is [`plain`].
fn likeness(typed: &str, known: &str) -> f64 {
    // Such as `cwd` in `requestedCwd`, but not `name` in `previewHostname`.
    let words = known.match_indices(|c: char| c.is_ascii_uppercase()).map(|(at, _)| &known[at..]);
    let contained =
        typed.len() >= 3 && words.chain([known]).any(|rest| plain(rest).starts_with(typed));
    strsim::jaro_winkler(typed, &plain(known)) + if contained { 1.0 } else { 0.0 }
}
