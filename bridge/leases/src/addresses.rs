//! The ids whose machines keep something other than a lease. No client may name one.

use bridge_wire::ids::{Generation, LeaseId, SnapshotName, hex};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const SNAPSHOT: &str = "snapshot--";
const PREVIEW: &str = "preview--";

pub fn is_reserved(id: &LeaseId) -> bool {
    [SNAPSHOT, PREVIEW].iter().any(|prefix| id.as_str().starts_with(prefix))
}

/// The first `bytes` of a hash, in hex.
pub fn digest(value: &Value, bytes: usize) -> String {
    hex(&Sha256::digest(value.to_string())[..bytes])
}

/// How the ids of one company's snapshots begin.
pub fn snapshots_of(company: Option<&str>) -> String {
    format!("{SNAPSHOT}{}-", digest(&json!(company), 12))
}

pub fn snapshot(company: Option<&str>, name: &SnapshotName) -> LeaseId {
    id(snapshots_of(company) + &digest(&json!(name), 12))
}

/// Hashed, so that a log which names the id lets nobody in.
pub fn preview(token: &Generation) -> LeaseId {
    id(format!("{PREVIEW}{}", digest(&json!(token), 16)))
}

/// The lease in which a set-up script runs.
pub fn setup_lease(key: &Generation) -> LeaseId {
    id(format!("setup-{key:.12}", key = key.as_str()))
}

pub fn setup_name(inputs: &Value) -> SnapshotName {
    format!("setup-{}", digest(inputs, 12)).try_into().expect("a word and hex digits make a name")
}

/// Another key for each purpose, which nobody can choose.
pub fn derived(purpose: &str, key: &Generation) -> Generation {
    digest(&json!([purpose, key]), 16).try_into().expect("32 hex digits make a generation")
}

fn id(text: String) -> LeaseId {
    text.try_into().expect("a short prefix and hex digits make an id")
}
