//! The types of config values. Each takes what a person would type, and can't hold nonsense.
//!
//! An error here completes a sentence that begins with the key.

use std::fmt;

use bridge_wire::command::MAX_TIMEOUT_MS;
use bridge_wire::duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const INVISIBLE: [char; 2] = ['\u{feff}', '\u{200b}'];

/// `text` without the spaces, line ends and invisible marks that come along with a paste.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || INVISIBLE.contains(&c))
}

/// A refusal that quotes the value, unless it is long enough to be a secret in the wrong field.
pub(super) fn refuse(wanted: &str, value: &Value) -> String {
    match value.to_string() {
        shown if shown.len() <= 22 => format!("must be {wanted}, not {shown}"),
        _ => format!("must be {wanted}"),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct Flag(pub bool);

impl TryFrom<Value> for Flag {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let typed = || value.as_str()?.to_ascii_lowercase().parse().ok();
        value.as_bool().or_else(typed).map(Self).ok_or_else(|| refuse("true or false", &value))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("minimum" = LEAST, "maximum" = MAX_TIMEOUT_MS))]
pub struct Millis<const LEAST: u64 = 1>(pub u64);

impl Millis {
    pub(super) fn of<const N: u64>() -> Self {
        Self(N)
    }
}

impl<const LEAST: u64> TryFrom<Value> for Millis<LEAST> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        // "60.000" is sixty to some people and sixty thousand to others, so text has no fraction.
        let typed = || value.as_str()?.parse::<u32>().ok().map(f64::from);
        let range = LEAST as f64..=MAX_TIMEOUT_MS as f64;
        let wanted = format!("a whole number of milliseconds from {LEAST} to {MAX_TIMEOUT_MS}");
        match value.as_f64().or_else(typed) {
            Some(n) if n.fract() == 0.0 && range.contains(&n) => Ok(Self(n as u64)),
            _ => Err(refuse(&wanted, &value)),
        }
    }
}

/// Whole seconds, minutes or hours, which is the form that Cloudflare's SDK reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct SleepAfter(String);

/// Each unit's letter and its milliseconds, largest first.
const UNITS: [(char, u64); 3] = [('h', 3_600_000), ('m', 60_000), ('s', 1_000)];

impl SleepAfter {
    pub fn millis(&self) -> u64 {
        duration::parse_ms(&self.0).expect("a count and a unit make a time")
    }

    /// `60 minutes` stays `60m`, so that a saved config never seems to have changed.
    fn parse(text: &str) -> Option<Self> {
        let millis = duration::parse_ms(&text.replace(INVISIBLE, "")).filter(|&ms| ms > 0)?;
        let typed = text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let forms = UNITS.into_iter().filter(|unit| millis.is_multiple_of(unit.1));
        let mut forms = forms.map(|(unit, unit_ms)| (millis / unit_ms, unit));
        let as_typed = forms.clone().find(|form| Some(form.0) == typed);
        as_typed.or_else(|| forms.next()).map(|(count, unit)| Self(format!("{count}{unit}")))
    }
}

impl Default for SleepAfter {
    fn default() -> Self {
        Self("1h".into())
    }
}

impl TryFrom<Value> for SleepAfter {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let wanted = "whole seconds above zero, as a number and a unit such as 30s, 10m or 1h";
        value.as_str().and_then(Self::parse).ok_or_else(|| refuse(wanted, &value))
    }
}

/// One line of text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) if text.len() <= 255 && !text.contains(char::is_control) => {
                Ok(Self(text))
            }
            other => Err(refuse("one line of text, of at most 255 bytes", &other)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct AbsolutePath(pub(super) String);

impl AbsolutePath {
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Vec<_> =
            text.strip_prefix('/')?.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let sound = text.len() < 4096 && !text.contains(char::is_control) && !parts.contains(&"..");
        sound.then(|| Self(format!("/{}", parts.join("/"))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<Value> for AbsolutePath {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        // A space before a final slash would be trimmed by the next validation, so it is refused.
        let path = value.as_str().and_then(Self::parse).filter(|path| trim(&path.0) == path.0);
        path.ok_or_else(|| {
            refuse("an absolute path without `..`, such as /workspace/evermore", &value)
        })
    }
}

/// A credential that goes into an HTTP header. Neither `Debug` nor an error shows it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("format" = "secret-ref"))]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Replaces the secret in `text`. One short enough to be a common word is only replaced where
    /// it is plainly the secret, or messages would be unreadable and give it away besides.
    pub(super) fn remove_from(&self, text: &str) -> String {
        let before = if self.0.len() < 8 { "Bearer " } else { "" };
        text.replace(&format!("{before}{}", self.0), "[redacted]")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl TryFrom<Value> for Secret {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, &'static str> {
        match value {
            Value::String(text) if text.len() <= 4096 && is_header_text(&text) => Ok(Self(text)),
            Value::String(_) => {
                Err("must be one line of at most 4096 plain ASCII characters; copy it again")
            }
            _ => Err("must be text, in quotes"),
        }
    }
}

pub(super) fn is_header_text(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}
