//! Reading a bench's replies.

use serde_json::Value;

#[track_caller]
pub fn ok((status, body): (u16, Value)) -> Value {
    assert_eq!(status, 200, "{body}");
    body
}

/// Checks the code, and gives the message.
#[track_caller]
pub fn refused((_, body): (u16, Value), code: &str) -> String {
    assert_eq!(body["error"], code, "{body}");
    body["message"].as_str().unwrap().into()
}

/// The values at these keys, which are parted by spaces. A key may be a path, as in `owner/runId`.
pub fn pick(value: &Value, keys: &str) -> Value {
    let at = |key| value.pointer(&format!("/{key}")).cloned().unwrap_or_default();
    keys.split(' ').map(at).collect()
}

/// The value at `key` in each of a lease's holders.
pub fn of_holders(lease: &Value, key: &str) -> Value {
    lease["holders"].as_array().unwrap().iter().map(|holder| holder[key].clone()).collect()
}

/// How long a lease may yet be idle after its last activity.
pub fn idle_ms(lease: &Value) -> u64 {
    lease["deadline"].as_u64().unwrap() - lease["lastActiveAt"].as_u64().unwrap()
}
