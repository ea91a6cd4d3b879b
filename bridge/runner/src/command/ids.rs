//! The command ids that must never run again, each remembered in 8 bytes.

use std::collections::HashSet;

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::CommandId;
use sha2::{Digest, Sha256};

pub const MOST_IDS: usize = 5_000_000;

/// Stands for a name. The journal stores it, so it must be the same in every release.
pub fn fingerprint(name: &str) -> u64 {
    let digest: [u8; 32] = Sha256::digest(name).into();
    u64::from_le_bytes(digest.as_chunks().0[0])
}

#[derive(Default)]
pub struct UsedIds {
    started: HashSet<u64>,
    /// Cancelled before they arrived.
    barred: HashSet<u64>,
    /// Used under an earlier runner of this lease.
    inherited: HashSet<u64>,
}

impl UsedIds {
    /// Why there is no record of this id.
    pub fn explain(&self, id: &CommandId) -> ErrorBody {
        let key = fingerprint(id.as_str());
        let reason = if self.started.contains(&key) {
            "has finished, and its record is no longer kept"
        } else if self.inherited.contains(&key) {
            "is from before the sandbox slept, and its record is no longer kept"
        } else {
            let message = format!("this sandbox never started a command {id}");
            return ErrorBody::new(ErrorCode::UnknownCommand, message);
        };
        ErrorBody::new(ErrorCode::CommandExpired, format!("command {id} {reason}"))
    }

    /// Refuses an id under which no command may start.
    pub fn admit(&self, id: &CommandId) -> Result<(), ErrorBody> {
        let absence = self.explain(id);
        if absence.error != ErrorCode::UnknownCommand {
            return Err(absence);
        }
        if self.barred.contains(&fingerprint(id.as_str())) {
            let message = format!("command {id} was cancelled before it started");
            return Err(ErrorBody::new(ErrorCode::CommandExpired, message));
        }
        if self.len() >= MOST_IDS {
            let message = format!("the sandbox has seen {MOST_IDS} commands, its limit");
            return Err(ErrorBody::new(ErrorCode::InternalError, message)
                .with_hint("destroy the lease and acquire another")
                .before_any_start());
        }
        Ok(())
    }

    pub fn start(&mut self, id: &CommandId) {
        self.started.insert(fingerprint(id.as_str()));
    }

    /// Keeps an unknown id from ever starting. Returns whether that is news.
    pub fn bar(&mut self, id: &CommandId) -> bool {
        self.len() < MOST_IDS && self.barred.insert(fingerprint(id.as_str()))
    }

    pub fn inherit(&mut self, fingerprints: Vec<u64>) {
        self.inherited.extend(fingerprints);
    }

    pub fn all(&self) -> impl Iterator<Item = u64> {
        self.inherited.iter().chain(&self.started).chain(&self.barred).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn len(&self) -> usize {
        self.started.len() + self.barred.len() + self.inherited.len()
    }
}
