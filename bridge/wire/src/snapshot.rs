//! Messages about snapshots. Each route takes `company=ID` in its query, and sees only that company's.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ids::{Generation, LeaseId, LeaseRef, SnapshotName, hex};

/// The longest set-up script.
pub const MOST_SCRIPT_BYTES: usize = 64 << 10;

/// What a bridge shows of a set-up script.
pub fn script_digest(script: &str) -> String {
    hex(&Sha256::digest(script))
}

/// The body of `PUT /snapshots/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    pub lease: LeaseRef,
    /// Random, and the same for every repeat of one request.
    pub key: Generation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The result of a set-up script is named `setup-` and a hash.
    pub name: SnapshotName,
    /// Tells it from an earlier snapshot of the same name.
    pub key: Generation,
    /// The lease that it was made from.
    pub lease: LeaseId,
    pub state: SnapshotState,
    /// The container image that the lease had asked for.
    pub image: Option<String>,
    /// With the snapshots that it rests on.
    pub bytes: Option<u64>,
    pub created_at: u64,
    /// On Cloudflare this counts from the oldest snapshot that it rests on. Elsewhere each use puts it off.
    pub expires_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SnapshotState {
    Making,
    Ready,
    /// It is past `expires_at`, so the platform may have dropped its files.
    Expired,
    /// Leases start from it in the image that it was made in, which the bridge has since changed.
    Outdated,
}

/// The reply to `GET /snapshots`, in the order of their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshots {
    pub snapshots: Vec<Snapshot>,
}

/// The reply to `DELETE /snapshots/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deleted {
    /// False if there was none, as after an earlier try of the same request.
    pub existed: bool,
}
