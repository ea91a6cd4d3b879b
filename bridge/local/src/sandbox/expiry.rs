//! The file through which a bridge tells a keeper when to end, and finds it after a restart.
//!
//! It is rewritten in place, so a full disk can't keep a lease from being renewed. After the times
//! the keeper leaves its report, which a bridge that has the file open can read once it is removed.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

use bridge_wire::lease::StopCause;
use rustix::fs::FlockOperation;
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};
use serde::{Deserialize, Serialize};

const NAME: &str = "expiry";
const VERSION: u64 = 1;
const REPORT_OFFSET: u64 = 40;
const MOST_REPORT_BYTES: usize = 16 << 10;

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// When a sandbox ends. In each field, `u64::MAX` means never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub ends_at: u64,
    pub held_until: u64,
    /// It also ends `idle_ms` after the later of this and its last command.
    pub active_at: u64,
    pub idle_ms: u64,
}

impl Expiry {
    /// One that has passed.
    pub const PAST: Self = Self { ends_at: 0, held_until: 0, active_at: 0, idle_ms: 0 };
}

/// What a keeper says as it ends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cause: StopCause,
    /// The end of what the runner, and the programs round it, wrote on stderr.
    pub last_lines: String,
    pub at: Option<u64>,
}

#[derive(Debug)]
pub struct ExpiryFile(File);

impl ExpiryFile {
    pub fn create(folder: &Path, expiry: Expiry) -> io::Result<Self> {
        let file = Self(File::create_new(folder.join(NAME))?);
        file.write(expiry)?;
        Ok(file)
    }

    pub fn open(folder: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).open(folder.join(NAME)).map(Self)
    }

    pub fn remove(folder: &Path) -> io::Result<()> {
        std::fs::remove_file(folder.join(NAME))
    }

    pub fn write(
        &self,
        Expiry { ends_at, held_until, active_at, idle_ms }: Expiry,
    ) -> io::Result<()> {
        let words = [VERSION, ends_at, held_until, active_at, idle_ms].map(u64::to_le_bytes);
        self.0.write_all_at(words.as_flattened(), 0)
    }

    pub fn read(&self) -> io::Result<Expiry> {
        let mut words = [[0; 8]; 5];
        self.0.read_exact_at(words.as_flattened_mut(), 0)?;
        match words.map(u64::from_le_bytes) {
            [VERSION, ends_at, held_until, active_at, idle_ms] => {
                Ok(Expiry { ends_at, held_until, active_at, idle_ms })
            }
            _ => Err(io::Error::other("the expiry file is of another version")),
        }
    }

    pub(super) fn write_report(&self, report: &Report) -> io::Result<()> {
        self.0.write_all_at(&serde_json::to_vec(report)?, REPORT_OFFSET)
    }

    /// None while the keeper lives, after it was killed, and from the first release's keeper.
    pub(super) fn report(&self) -> Option<Report> {
        let mut bytes = vec![0; MOST_REPORT_BYTES];
        let length = self.0.read_at(&mut bytes, REPORT_OFFSET).ok()?;
        serde_json::from_slice(&bytes[..length]).ok()
    }

    /// Locks the file for as long as this process lives.
    pub(super) fn claim(&self) -> io::Result<()> {
        Ok(rustix::fs::fcntl_lock(&self.0, FlockOperation::NonBlockingLockExclusive)?)
    }

    /// The keeper that lives now, if one does. The kernel names it, so the number is never stale.
    pub fn keeper(&self) -> io::Result<Option<Pid>> {
        let Some(lock) = fcntl_getlk(&self.0, &Flock::from(FlockType::WriteLock))? else {
            return Ok(None);
        };
        lock.pid.map(Some).ok_or_else(|| io::Error::other("its keeper is in another PID namespace"))
    }

    /// The last time at which the sandbox is known to have run.
    pub(super) fn written_at(&self) -> Option<u64> {
        let written = self.0.metadata().and_then(|file| file.modified()).ok()?;
        Some(written.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis() as u64)
    }

    pub(super) fn is_removed(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}
