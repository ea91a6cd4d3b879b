//! What a bridge counts and caps.

use serde::{Deserialize, Serialize};

/// How many snapshots a bridge keeps, of all companies together.
pub const MOST_SNAPSHOTS: u32 = 1000;

/// An id has at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Slot {
    /// A lease that has, or may have, a sandbox.
    Running,
    Asleep,
    Snapshot,
}
