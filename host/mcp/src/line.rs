//! One line from the client: a message, or else the reply that says why it is none.

use rmcp::ErrorData;
use rmcp::model::ClientJsonRpcMessage;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

const MOST_BYTES: usize = 8 << 20;
/// Once parsed, a value takes a hundred times the bytes of a short one.
const MOST_VALUES: usize = 10_000;
/// Enough for any `id` or `method`.
const MEMBER_BYTES: usize = 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub enum Reading {
    Message(Box<ClientJsonRpcMessage>),
    Refused(Value),
    /// A blank line, or a notification or a response that is not understood. None gets a reply.
    Nothing,
}

#[derive(Default)]
pub struct Line {
    /// No more than the limit.
    bytes: Vec<u8>,
    length: usize,
    outline: Outline,
}

impl Line {
    pub fn push(&mut self, bytes: &[u8]) {
        self.length = self.length.saturating_add(bytes.len());
        if self.length <= MOST_BYTES {
            self.bytes.extend(bytes);
        }
        bytes.iter().for_each(|&byte| self.outline.push(byte));
    }

    pub fn read(mut self) -> Reading {
        self.outline.end_member();
        let invalid = |problem: String| self.refuse(ErrorData::invalid_request(problem, None));
        if self.length > MOST_BYTES {
            return invalid(format!(
                "the message has {} bytes, and the limit is {} MiB; send a large file in parts, or make it with `run`",
                self.length,
                MOST_BYTES >> 20
            ));
        }
        if self.outline.values > MOST_VALUES {
            return invalid(format!(
                "the message has over {MOST_VALUES} values, which is the limit; send fewer at a time"
            ));
        }
        let text = self.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.bytes).trim_ascii();
        if text.is_empty() {
            return Reading::Nothing;
        }
        let Outline { id, has_method, is_response, .. } = &self.outline;
        match serde_json::from_slice(text) {
            // The SDK takes a request for a notification if it can't use its id.
            Ok(ClientJsonRpcMessage::Notification(_)) if id.is_some() => {
                invalid("the request is not valid; its id must be a string or an integer".into())
            }
            Ok(message) => Reading::Message(Box::new(message)),
            Err(error) if !error.is_data() || serde_json::from_slice::<IgnoredAny>(text).is_err() => {
                let problem = format!("the line is not valid JSON ({error}); send one message a line");
                self.refuse(ErrorData::parse_error(problem, None))
            }
            Err(_) if *is_response || *has_method && id.is_none() => Reading::Nothing,
            Err(_) => invalid(
                r#"the line is no request; send one object, with "jsonrpc": "2.0", a string or an integer as "id", a "method", and an object as "params""#.into(),
            ),
        }
    }

    fn refuse(&self, error: ErrorData) -> Reading {
        let mut reply = json!({ "jsonrpc": "2.0", "error": error });
        if let Some(id) = &self.outline.id {
            reply["id"] = id.clone();
        }
        Reading::Refused(reply)
    }
}

/// What a reply needs from a line that can't be parsed. Clients put the id before or after the rest.
#[derive(Default)]
struct Outline {
    id: Option<Value>,
    has_method: bool,
    is_response: bool,
    values: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The text of the outermost object's current member, without what is nested in it.
    member: Vec<u8>,
}

impl Outline {
    fn push(&mut self, byte: u8) {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return self.keep(byte);
        }
        match byte {
            b'{' | b'[' => {
                self.keep(byte);
                self.depth += 1;
                self.values += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.keep(byte);
            }
            b',' => {
                self.values += 1;
                if self.depth == 1 {
                    self.end_member();
                }
            }
            _ => {
                self.is_in_string = byte == b'"';
                self.keep(byte);
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.member.len() < MEMBER_BYTES {
            self.member.push(byte);
        }
    }

    fn end_member(&mut self) {
        // An array's items are no members, and there may be millions of them.
        if self.member.contains(&b':') {
            let object = [b"{".as_slice(), &self.member, b"}"].concat();
            let mut object: Map<String, Value> =
                serde_json::from_slice(&object).unwrap_or_default();
            self.has_method |= object.contains_key("method");
            self.is_response |= object.contains_key("result") || object.contains_key("error");
            self.id = object.remove("id").or(self.id.take());
        }
        self.member.clear();
    }
}
