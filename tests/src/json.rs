//! Building configs and parameters.

use serde_json::Value;

/// `base`, with each key of `changes` laid over it.
pub fn overlay(mut base: Value, changes: Value) -> Value {
    changes.as_object().unwrap().iter().for_each(|(key, value)| base[key] = value.clone());
    base
}
