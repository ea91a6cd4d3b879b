//! Hashes files, and decides which hashes are safe to remember.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::Stat;
use twox_hash::XxHash3_128;

use super::table::{Stamp, Table};
use crate::content::hash_file;
use crate::entry::{Meta, inode};

/// Twice the longest tick of a kernel's clock.
const TICK: Duration = Duration::from_millis(20);
/// The same for a file system that keeps whole seconds, or even ones.
const COARSE_TICK: Duration = Duration::from_secs(3);
/// Reading a file of this size again would take longer than to wait for its tick to end.
const WORTH_A_WAIT: u64 = 32 << 20;
/// Opening a file costs about as much as reading this many bytes.
const COST_OF_OPENING: u64 = 16 << 10;
/// The index is saved only if that spares this much reading.
const WORTH_SAVING: u64 = 1 << 20;

/// It is saved when it is dropped. The default one starts empty, and is never saved.
#[derive(Default)]
pub(crate) struct Index {
    root: Option<PathBuf>,
    table: Option<Table>,
    /// The files that this transfer wrote, each with the end of the tick in which it landed.
    written: Vec<(Stamp, u128, u64, Duration)>,
    spared: u64,
}

impl Index {
    pub fn of(root: &Path) -> Self {
        Self { root: Some(root.into()), table: None, written: Vec::new(), spared: 0 }
    }

    /// The hash of the file that was `found`. Only if that is not known is it opened.
    pub fn hash(
        &mut self,
        found: &Stat,
        open: impl FnOnce() -> io::Result<(File, Stat)>,
    ) -> io::Result<u128> {
        if let Some(hash) = self.table().get(&stamp(found)) {
            return Ok(hash);
        }
        let (file, stat) = open()?;
        let size = stat.st_size as u64;
        let is_settled = has_passed(end_of_change(&stat), size);
        let hash = hash_file(&file, size, |_| {})?;
        if is_settled {
            self.insert(stamp(&stat), hash, size);
        }
        Ok(hash)
    }

    /// Looks at a finished file that nobody sees yet. It can be noted only if any write after it has
    /// landed would change its time of modification.
    pub fn before_landing(file: &File) -> Option<Stat> {
        let stat = rustix::fs::fstat(file).ok()?;
        let modified = Duration::from_nanos(Meta::of(&stat).nanoseconds_since_1970());
        has_passed(end_of_tick(modified), stat.st_size as u64).then_some(stat)
    }

    /// Notes the hash of a file that was just written, and has `landed` under its own name.
    pub fn note_written(&mut self, before: &Stat, landed: &Stat, hash: u128) {
        let identity = |stat: &Stat| (inode(stat), Meta::of(stat), stat.st_size);
        if identity(before) == identity(landed) {
            self.written.push((stamp(landed), hash, landed.st_size as u64, end_of_change(landed)));
        }
    }

    fn insert(&mut self, stamp: Stamp, hash: u128, size: u64) {
        self.table().insert(stamp, hash);
        self.spared = self.spared.saturating_add(size.saturating_add(COST_OF_OPENING));
    }

    fn table(&mut self) -> &mut Table {
        let load = || self.root.as_deref().and_then(Table::load).unwrap_or_default();
        self.table.get_or_insert_with(load)
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        for (stamp, hash, size, end) in std::mem::take(&mut self.written) {
            // So whatever is done to the file after this transfer is done in a later tick.
            if has_passed(end, size) {
                self.insert(stamp, hash, size);
            }
        }
        if let (Some(root), Some(table), WORTH_SAVING..) = (&self.root, &self.table, self.spared) {
            table.save(root);
        }
    }
}

// The types of `Stat`'s fields differ between systems.
#[allow(clippy::unnecessary_cast)]
pub(crate) fn stamp(stat: &Stat) -> Stamp {
    let (device, number) = inode(stat);
    let modified = [stat.st_mtime as u64, stat.st_mtime_nsec as u64];
    let changed = [stat.st_ctime as u64, stat.st_ctime_nsec as u64];
    let fields = [[device, number], modified, changed, [stat.st_size as u64, 0]];
    let bytes = fields.map(|pair| pair.map(u64::to_le_bytes));
    XxHash3_128::oneshot(bytes.as_flattened().as_flattened()).to_le_bytes()
}

/// The stamp of a file that is about to be read, if any later write would change it.
#[cfg(target_os = "linux")]
pub(crate) fn settled_stamp(stat: &Stat) -> Option<Stamp> {
    has_passed(end_of_change(stat), stat.st_size as u64).then(|| stamp(stat))
}

#[allow(clippy::unnecessary_cast)]
fn end_of_change(stat: &Stat) -> Duration {
    end_of_tick(Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32))
}

fn end_of_tick(time: Duration) -> Duration {
    time.saturating_add(if time.subsec_nanos() == 0 { COARSE_TICK } else { TICK })
}

/// Whether `time` is over, after a short wait for that if a file of this `size` is worth one.
fn has_passed(time: Duration, size: u64) -> bool {
    let left = || time.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    if size >= WORTH_A_WAIT && left() <= TICK {
        std::thread::sleep(left());
    }
    left().is_zero()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_read_in_the_tick_of_its_last_change_is_read_again() {
        let file = tempfile::tempfile().unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        for (changed, expected_reads) in [(now - 60, 1), (now + 60, 2)] {
            let mut index = Index::default();
            let mut reads = 0;
            let mut stat = rustix::fs::fstat(&file).unwrap();
            stat.st_ctime = changed.try_into().unwrap();
            for _ in 0..2 {
                let open = || {
                    reads += 1;
                    Ok((file.try_clone()?, stat))
                };
                index.hash(&stat, open).unwrap();
            }
            assert_eq!(reads, expected_reads);
        }
    }
}
