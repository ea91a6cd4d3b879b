//! Ending the run of an `acp` agent that has stopped.
//!
//! The host talks to such an agent through files, which it polls, and through a proxy process on its
//! own machine. That proxy outlives both a failed poll and the agent's exit, and the run then waits
//! for ever. So no step of a session is reported as failed. The host is instead given events that
//! answer its request with an error, which becomes the run's.

use std::time::{Duration, Instant};

use base64::prelude::*;
use serde_json::{Value, json};

/// The file, in the session's folder, that has the process id of the agent's wrapper.
const PID_FILE: &str = "wrapper.pid";
/// The status of a poll that finds that process gone.
pub const GONE: i32 = 75;
/// How long the host gets to end a session in good order.
const PATIENCE: Duration = Duration::from_secs(5);

/// The names of the events that we make up, in the order in which the host reads them.
const ANSWER: &str = "stopped-1-answer.json";
const CRASH: &str = "stopped-2-crash.json";
const EXIT: &str = "stopped-3-exit.json";
const ACKNOWLEDGE: &str = "stopped-4-acknowledge.json";

#[derive(Default)]
pub struct Session {
    /// The id of the host's latest request, until we have answered it.
    request: Option<u64>,
    /// Whether the host has closed the agent's input.
    pub is_closing: bool,
    /// Why the agent has stopped, and since when that is known.
    stop: Option<(String, Instant)>,
}

impl Session {
    /// Reads a piece of a message for the agent, and gives the message if it is all there.
    pub fn hear(&mut self, chunk: &str) -> Option<String> {
        let outer = decoded(chunk);
        self.is_closing |= outer.starts_with(r#"{"type":"stdinEnd""#);
        let data = outer.strip_prefix(r#"{"type":"stdin","data":""#)?;
        // A long message goes on in the next piece.
        let (data, is_whole) = data.split_once('"').map_or((data, false), |(data, _)| (data, true));
        let text = decoded(data);
        self.request = text.lines().rev().find_map(request_id).or(self.request);
        (is_whole && !text.contains(char::REPLACEMENT_CHARACTER)).then_some(text)
    }

    pub fn has_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// The first reason stands.
    pub fn stop(&mut self, reason: String) {
        self.stop.get_or_insert((reason, Instant::now()));
    }

    /// The answer to a poll, once the agent has stopped.
    pub fn last_events(&self) -> Option<String> {
        let (_, since) = self.stop.as_ref()?;
        let names: &[&str] = match self.request {
            _ if self.is_closing => &[EXIT, ACKNOWLEDGE],
            Some(_) => &[ANSWER],
            None if since.elapsed() > PATIENCE => &[CRASH],
            None => &[],
        };
        Some(names.join("\n"))
    }

    /// The content of an event of ours, as `base64` would print it.
    pub fn read(&mut self, name: &str) -> Option<String> {
        let (reason, _) = self.stop.as_ref()?;
        let event = match name {
            ANSWER => {
                let answer = self.request.take().map(|id| failure(id, reason));
                let data = BASE64_STANDARD.encode(answer.unwrap_or_default());
                json!({ "type": "data", "stream": "stdout", "data": data })
            }
            // The proxy throws on data that is no text, and so does exit.
            CRASH => json!({ "type": "data", "stream": "stderr", "data": 1 }),
            EXIT => json!({ "type": "exit", "code": 1 }),
            ACKNOWLEDGE => json!({ "type": "shutdownAck" }),
            _ => return None,
        };
        Some(BASE64_STANDARD.encode(event.to_string()))
    }
}

/// `message` as the one piece that [`Session::hear`] would read it from.
pub fn piece_of(message: &str) -> String {
    let input = json!({ "type": "stdin", "data": BASE64_STANDARD.encode(message) });
    BASE64_STANDARD.encode(format!("{input}\n"))
}

/// An event that says nothing, as `base64` would print it.
pub fn empty_event() -> String {
    BASE64_STANDARD.encode(r#"{"type":"data","data":""}"#)
}

/// An answer to the host's request, as if from the agent, which may have stopped in mid-line.
pub fn failure(request: u64, reason: &str) -> String {
    let error = json!({ "code": -32603, "message": reason });
    format!("\n{}\n", json!({ "jsonrpc": "2.0", "id": request, "error": error }))
}

/// The host's script that starts a session in `folder`, and then notes its process.
pub fn noting_process(script: &str, folder: &str) -> String {
    format!("{script}\necho $! >{folder}/{PID_FILE}")
}

/// The host's poll of `events`. The process is looked at first, so that its last events are listed.
pub fn checking_process(script: &str, events: &str) -> String {
    let check =
        format!(r#"{{ read -r pid <{events}/../{PID_FILE} && kill -0 "$pid"; }} 2>/dev/null"#);
    format!("if {check}; then status=0; else status={GONE}; fi\n{script}\nexit $status")
}

/// As much as can be decoded of base64 that may have been cut short.
fn decoded(base64: &str) -> String {
    let whole = &base64.as_bytes()[..base64.len() / 4 * 4];
    String::from_utf8_lossy(&BASE64_STANDARD.decode(whole).unwrap_or_default()).into()
}

/// The id of the request that a line begins, which may be cut short.
fn request_id(line: &str) -> Option<u64> {
    let (id, rest) = line.strip_prefix(r#"{"jsonrpc":"2.0","id":"#)?.split_once(',')?;
    id.parse().ok().filter(|_| rest.starts_with(r#""method":"#))
}

/// The event that `base64` has printed.
fn event_in(printed: &str) -> Option<Value> {
    serde_json::from_str(&decoded(&printed.replace('\n', ""))).ok()
}

/// Whether this output of `base64` is an event with the agent's answer to the host's prompt.
pub fn ends_turn(printed: &str) -> bool {
    event_in(printed)
        .is_some_and(|it| decoded(it["data"].as_str().unwrap_or("")).contains(r#""stopReason":"#))
}

/// The cause, if this output of `base64` is the event of the agent's end.
pub fn end_in(printed: &str) -> Option<String> {
    // Nearly all events are data, and some are large.
    if printed.starts_with(&BASE64_STANDARD.encode(r#"{"type":"data","#)) {
        return None;
    }
    let event = event_in(printed)?;
    let how = match (event["type"].as_str()?, event["signal"].as_str()) {
        ("exit", Some(signal)) => format!("was ended by {signal:.20}"),
        ("exit", None) => format!("exited with {}", event["code"]),
        ("error", _) => format!("failed ({:.300})", event["message"].as_str()?),
        _ => return None,
    };
    Some(format!("the agent's process {how} before it had finished"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_request_is_answered_once_however_its_message_was_cut() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut session = Session::default();
            let mut latest = None;
            for id in 0..rng.u64(..5) {
                let text = r#"é{"jsonrpc":"2.0","id":99,"method":"#.repeat(rng.usize(..40));
                let kind = if rng.bool() { "method" } else { "result" };
                let message = format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, kind: text }));
                let piece = piece_of(&message);
                let heard = piece.as_bytes().chunks(400).map(|it| str::from_utf8(it).unwrap());
                let whole = Vec::from_iter(heard.filter_map(|chunk| session.hear(chunk)));
                assert!(whole == [message] || whole.is_empty() && piece.len() > 400, "seed {seed}");
                latest = Some(id).filter(|_| kind == "method").or(latest);
            }
            assert_eq!(session.last_events(), None);
            session.stop("the reason".into());
            if let Some(id) = latest {
                let name = session.last_events().unwrap();
                let event: Value =
                    serde_json::from_str(&decoded(&session.read(&name).unwrap())).unwrap();
                assert_eq!(decoded(event["data"].as_str().unwrap()), failure(id, "the reason"));
            }
            assert_eq!(session.last_events().as_deref(), Some(""), "seed {seed}");
        }
    }
}
