//! Where a running lease is between awake and asleep, and the files that it has saved.

use bridge_wire::runner::Stops;
use serde::{Deserialize, Serialize};

use crate::policy::Policy;

const FIRST_RETRY_MS: u64 = 2_000;
const LONGEST_RETRY_MS: u64 = 10 * 60_000;

/// A sandbox's files, as a bridge has kept them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedFiles {
    pub handle: String,
    /// With the snapshots that they rest on.
    pub bytes: Option<u64>,
    /// What the runner wrote among them, and must find again. None if it wrote nothing.
    pub mark: Option<String>,
    /// The bridge's own image, where they are tied to that.
    pub bridge_image: Option<String>,
    pub saved_at: u64,
    /// When the oldest snapshot that they rest on was made, if they rest on any.
    pub root_saved_at: Option<u64>,
}

impl SavedFiles {
    /// Cloudflare's snapshots hold only what has changed since the one that their container started
    /// from, and keep that one's image.
    pub fn resting_on(self, parent: &Self) -> Self {
        Self {
            bytes: self.bytes.map(|bytes| bytes.saturating_add(parent.bytes.unwrap_or(0))),
            bridge_image: parent.bridge_image.clone(),
            root_saved_at: parent.root_saved_at.or(Some(parent.saved_at)),
            ..self
        }
    }

    /// How long the platform is sure to keep them; none if for ever.
    pub fn kept_until(&self, policy: &Policy) -> Option<u64> {
        Some(self.root_saved_at.unwrap_or(self.saved_at) + policy.saved_files_ms?)
    }
}

/// Each is recorded before its work begins, so that a new machine knows what may have been done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Phase {
    #[default]
    Awake,
    /// Its runner is being sealed, and then its files are saved.
    Saving {
        stops: Stops,
        why: String,
    },
    /// A save has failed, and its runner may still be sealed.
    Reopening,
    /// These files are all that counts now, and its sandbox is being stopped.
    Stopping {
        files: SavedFiles,
    },
    Asleep {
        files: SavedFiles,
    },
    /// A sandbox is starting from these files, and has taken no command yet.
    Waking {
        files: SavedFiles,
        begun_at: u64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sleep {
    pub phase: Phase,
    /// The number of the latest seal.
    pub seals: u64,
    /// Its last holder has left, so from then on it need not wait to be idle.
    pub due_at: Option<u64>,
    pub failures: Option<Failures>,
    /// The files that its latest sandbox started from, where a start leaves those as they were.
    pub restored: Option<SavedFiles>,
    /// When those were saved, if it has had to go back to them since its last save.
    pub rolled_back_to: Option<u64>,
}

/// The saves that have failed since it was last used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failures {
    pub count: u32,
    pub first_at: u64,
    pub retry_at: u64,
}

impl Sleep {
    pub fn is_awake(&self) -> bool {
        self.phase == Phase::Awake
    }

    /// The files that stand in for its sandbox, from when they are saved until it is awake again.
    pub fn files(&self) -> Option<&SavedFiles> {
        match &self.phase {
            Phase::Stopping { files } | Phase::Asleep { files } | Phase::Waking { files, .. } => {
                Some(files)
            }
            Phase::Awake | Phase::Saving { .. } | Phase::Reopening => None,
        }
    }

    pub fn asleep_since(&self) -> Option<u64> {
        match &self.phase {
            Phase::Asleep { files } => Some(files.saved_at),
            _ => None,
        }
    }

    /// The earliest that another save may be tried unasked.
    pub fn retry_at(&self) -> u64 {
        self.failures.map_or(0, |failures| failures.retry_at)
    }

    pub fn count_failure(&mut self, now: u64) {
        let recent = self.failures.filter(|it| now <= it.retry_at + LONGEST_RETRY_MS);
        let (count, first_at) = recent.map_or((0, now), |it| (it.count, it.first_at));
        let pause = (FIRST_RETRY_MS << count.min(20)).min(LONGEST_RETRY_MS);
        self.failures = Some(Failures { count: count + 1, first_at, retry_at: now + pause });
    }

    /// A runner that is busy is asked again, and ever less often as its lease stays unused.
    pub fn put_off(&mut self, now: u64, unused_ms: u64) {
        self.due_at = self.due_at.map(|_| now + unused_ms.clamp(FIRST_RETRY_MS, LONGEST_RETRY_MS));
    }

    /// Someone wants it awake, so what was under way to put it to sleep starts afresh.
    pub fn note_use(&mut self) {
        self.due_at = None;
        self.failures = None;
    }
}
