//! What is stored of one snapshot.

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::{Generation, LeaseRef, SnapshotName};
use bridge_wire::snapshot::{self as wire, SnapshotState};
use serde::{Deserialize, Serialize};

use crate::addresses;
use crate::policy::Policy;
use crate::sleep::SavedFiles;
use crate::usage::DAY_MS;

/// The result of a set-up script can be made again, so even a bridge that could keep it doesn't.
const UNUSED_SETUP_MS: u64 = 29 * DAY_MS;
/// How long a snapshot that has expired is still listed, and named in errors, as that.
const EXPIRED_MS: u64 = 30 * DAY_MS;

/// What a new lease can start from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// What the files are kept under.
    pub key: Generation,
    pub files: SavedFiles,
    /// The image that their lease ran in, if it had chosen one.
    pub image: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub name: SnapshotName,
    /// The key of the request that began it.
    pub key: Generation,
    pub source: LeaseRef,
    /// Whether it is the result of a set-up script, in which case `source` is its own.
    pub is_setup: bool,
    /// Whether that lease may still have a sandbox.
    pub source_to_destroy: bool,
    pub created_at: u64,
    pub used_at: u64,
    /// The acquires that have waited for it, which a failure is for.
    pub askers: Vec<Generation>,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Stage {
    Making,
    Ready {
        base: Base,
    },
    /// `error` is why it was never made, until that has been `heard`.
    Removing {
        error: Option<ErrorBody>,
    },
    Gone {
        error: Option<ErrorBody>,
        heard: bool,
    },
}

impl Snapshot {
    /// What its files are kept under. A client picks `key`, and must not be able to name another's files.
    pub fn files_key(&self) -> Generation {
        addresses::derived("files", &self.key)
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.stage, Stage::Gone { .. })
    }

    pub fn base(&self) -> Option<&Base> {
        match &self.stage {
            Stage::Ready { base } => Some(base),
            _ => None,
        }
    }

    /// When no more leases are started from it. Until then the platform decides, since it may be
    /// that a start from a snapshot keeps that alive.
    fn given_up_at(&self, policy: &Policy) -> Option<u64> {
        let saved_at = self.base()?.files.saved_at;
        match (policy.saved_files_ms, self.is_setup) {
            (Some(ms), true) => Some(saved_at + ms),
            (Some(ms), false) => Some(self.used_at + ms),
            (None, true) => Some(self.used_at + UNUSED_SETUP_MS),
            (None, false) => None,
        }
    }

    /// When it is deleted unasked.
    pub fn removed_at(&self, policy: &Policy) -> Option<u64> {
        self.given_up_at(policy).map(|at| at + if self.is_setup { 0 } else { EXPIRED_MS })
    }

    pub fn has_expired(&self, policy: &Policy, now: u64) -> bool {
        self.given_up_at(policy).is_some_and(|at| at <= now)
    }

    fn is_outdated(&self, policy: &Policy) -> bool {
        self.base().is_some_and(|base| policy.has_other_image_than(&base.files.bridge_image))
    }

    /// None once it is on its way out.
    pub fn view(&self, policy: &Policy, now: u64) -> Option<wire::Snapshot> {
        let kept_until = self.base().and_then(|base| base.files.kept_until(policy));
        let expires_at = kept_until.or(self.given_up_at(policy));
        let state = match self.stage {
            Stage::Removing { .. } | Stage::Gone { .. } => return None,
            Stage::Making => SnapshotState::Making,
            Stage::Ready { .. } if expires_at.is_some_and(|at| at <= now) => SnapshotState::Expired,
            Stage::Ready { .. } if self.is_outdated(policy) => SnapshotState::Outdated,
            Stage::Ready { .. } => SnapshotState::Ready,
        };
        Some(wire::Snapshot {
            name: self.name.clone(),
            key: self.key.clone(),
            lease: self.source.id.clone(),
            state,
            image: self.base().and_then(|base| base.image.clone()),
            bytes: self.base().and_then(|base| base.files.bytes),
            created_at: self.created_at,
            expires_at,
        })
    }
}
