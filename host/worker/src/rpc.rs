//! JSON-RPC 2.0 requests and errors.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::lines::Line;

/// The host's largest messages carry 4 MiB of stdin.
pub const MAX_LINE_BYTES: usize = 64 << 20;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const WORKER_ERROR: i32 = -32002;

pub type Reply = Result<Box<RawValue>, Failure>;

pub fn ok(result: &impl Serialize) -> Reply {
    to_raw_value(result).map_err(|error| Failure::new(WORKER_ERROR, error))
}

#[derive(Debug, Serialize)]
pub struct Failure {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

impl Failure {
    /// A message may quote its input, so only its two ends are kept.
    fn new(code: i32, message: impl ToString) -> Self {
        const END: usize = 150;
        let mut message = message.to_string();
        if message.len() > 2 * END {
            message.replace_range(
                message.floor_char_boundary(END)..message.floor_char_boundary(message.len() - END),
                "…",
            );
        }
        Self { code, message, data: None }
    }

    /// Adds to its `data`.
    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.data.get_or_insert_default()[key] = value;
        self
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(
            UNKNOWN_METHOD,
            format_args!("unknown method {method:?}; `initialize` lists the methods"),
        )
    }

    pub fn invalid_params(cause: impl std::fmt::Display) -> Self {
        Self::new(INVALID_PARAMS, format_args!("invalid params: {cause}"))
    }
}

impl From<host_sandbox::Error> for Failure {
    fn from(error: host_sandbox::Error) -> Self {
        Self {
            code: WORKER_ERROR,
            message: error.to_string(),
            data: Some(json!({ "code": error.code }).into()),
        }
    }
}

/// The host's id for a call, which a notification about it must echo under the host's own name.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Invocation {
    #[serde(skip_serializing_if = "Option::is_none")]
    evermore_invocation_id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paperclip_invocation_id: Option<Value>,
}

pub struct Request {
    pub id: Value,
    pub method: String,
    pub invocation: Invocation,
    params: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    #[serde(default)]
    id: Value,
    #[serde(default)]
    method: Value,
    params: Option<Box<RawValue>>,
    #[serde(default)]
    evermore_invocation: Value,
    #[serde(default)]
    paperclip_invocation: Value,
}

impl Request {
    /// None for a blank line, a notification or a response, which get no reply. An error comes with the id to
    /// answer it under.
    pub fn parse(line: &Line) -> Result<Option<Self>, (Value, Failure)> {
        let bytes = match line {
            Line::Whole(bytes) => {
                bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii()
            }
            Line::TooLong(start) => {
                let cause =
                    format!("the message is too large: the limit is {} MiB", MAX_LINE_BYTES >> 20);
                return Err((leading_id(start), Failure::new(INVALID_REQUEST, cause)));
            }
        };
        if bytes.is_empty() {
            return Ok(None);
        }
        let unreadable = |cause: String| (leading_id(bytes), Failure::new(PARSE_ERROR, cause));
        let text = str::from_utf8(bytes)
            .map_err(|error| unreadable(format!("the message is not UTF-8: {error}")))?;
        let text = &*without_half_pairs(text);
        let not_json = |error| unreadable(format!("the message is not valid JSON: {error}"));
        if !text.starts_with('{') {
            serde_json::from_str::<Value>(text).map_err(not_json)?;
            return Err((
                Value::Null,
                Failure::new(INVALID_REQUEST, "a message must be one JSON object"),
            ));
        }
        let Envelope { id, method, params, evermore_invocation, paperclip_invocation } =
            serde_json::from_str(text).map_err(not_json)?;
        let Value::String(method) = method else {
            if is_response(text) {
                return Ok(None);
            }
            return Err((
                id,
                Failure::new(INVALID_REQUEST, "a request needs a method, as a string"),
            ));
        };
        let invocation = Invocation {
            evermore_invocation_id: evermore_invocation.get("id").cloned(),
            paperclip_invocation_id: paperclip_invocation.get("id").cloned(),
        };
        Ok((!id.is_null()).then_some(Self { id, method, invocation, params }))
    }

    pub fn params<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        match self.params.as_deref().map(RawValue::get) {
            Some(text) if text.starts_with('{') => {
                serde_json::from_str(text).map_err(Failure::invalid_params)
            }
            _ => Err(Failure::invalid_params("params must be an object")),
        }
    }
}

/// Whether a message that has no method is the host's answer to a `log` request.
fn is_response(text: &str) -> bool {
    serde_json::from_str::<Value>(text)
        .is_ok_and(|message| message.get("result").or(message.get("error")).is_some())
}

/// JavaScript can cut a string inside a character, and then writes the half that is left as an
/// escape, which serde refuses. Each such escape becomes that of U+FFFD.
fn without_half_pairs(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let mut whole = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => {
                next = at + 12
            }
            Some(0xD800..=0xDFFF) => whole.to_mut().replace_range(at..at + 6, r"\ufffd"),
            _ => {}
        }
    }
    whole
}

/// The id of a message that can't be parsed, if it stands before anything nested, as the host
/// writes it. Without it the host would wait out its timeout.
fn leading_id(bytes: &[u8]) -> Value {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    let top = head.strip_prefix('{').and_then(|rest| rest.split(['{', '[']).next());
    let after = top.and_then(|top| top.split_once("\"id\":")?.1.split_once([',', '}']));
    after.and_then(|(id, _)| serde_json::from_str(id).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_read_as_utf_16_with_half_pairs_replaced() {
        let pieces: [(&str, &[u16]); 7] = [
            (r"\ud83d", &[0xD83D]),
            (r"\uDE00", &[0xDE00]),
            (r"\u0041", &[0x41]),
            (r"\\", &[0x5C]),
            (r"\n", &[0x0A]),
            ("ud83d", &[0x75, 0x64, 0x38, 0x33, 0x64]),
            ("é", &[0xE9]),
        ];
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (text, units): (String, Vec<&[u16]>) =
                (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).unzip();
            let read: String =
                serde_json::from_str(&without_half_pairs(&format!("\"{text}\""))).unwrap();
            assert_eq!(read, String::from_utf16_lossy(&units.concat()), "{text}");
        }
    }
}
