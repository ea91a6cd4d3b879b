//! Hashes by stamp, and the file on the shelf that keeps them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use twox_hash::XxHash3_128;

use crate::shelf::INDEXES;
use crate::trail::as_bytes;

/// An entry is dropped once the table has been saved this often without a use of it.
const MAX_IDLE_SAVES: u8 = 8;

/// A power cut can lose a file's content and keep its times, so a table lasts for one boot. Where
/// boots can't be told apart, none is kept.
static BOOT: LazyLock<Option<Vec<u8>>> =
    LazyLock::new(|| fs::read("/proc/sys/kernel/random/boot_id").ok());

/// Stands for all that the system says of one version of a file.
pub(crate) type Stamp = [u8; 16];

/// The file has the three fields of each in this order, and ends with the hash of all that.
struct Entry {
    stamp: Stamp,
    hash: [u8; 16],
    idle_saves: u8,
}

#[derive(Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    /// A tree is walked in the same order each time, so this entry is most likely wanted next.
    next: usize,
    /// The places of the first `placed` entries. The rest are added only when they are needed.
    places: HashMap<Stamp, u32>,
    placed: usize,
}

impl Table {
    pub fn load(root: &Path) -> Option<Self> {
        let bytes = fs::read(INDEXES.find().ok()?.join(name(root)?)).ok()?;
        let (entries, check) = bytes.split_last_chunk()?;
        if XxHash3_128::oneshot(entries).to_le_bytes() != *check {
            return None;
        }
        let entries = entries.as_chunks::<33>().0.iter().map(|[both @ .., idle_saves]| {
            let halves = both.as_chunks().0;
            Entry { stamp: halves[0], hash: halves[1], idle_saves: *idle_saves }
        });
        Some(Self { entries: entries.collect(), ..Self::default() })
    }

    pub fn get(&mut self, stamp: &Stamp) -> Option<u128> {
        if self.entries.get(self.next).is_none_or(|entry| entry.stamp != *stamp) {
            let unplaced = self.entries.iter().enumerate().skip(self.placed);
            self.places.extend(unplaced.map(|(place, entry)| (entry.stamp, place as u32)));
            self.placed = self.entries.len();
            self.next = *self.places.get(stamp)? as usize;
        }
        let entry = self.entries.get_mut(self.next)?;
        self.next += 1;
        entry.idle_saves = 0;
        Some(u128::from_le_bytes(entry.hash))
    }

    pub fn insert(&mut self, stamp: Stamp, hash: u128) {
        self.entries.push(Entry { stamp, hash: hash.to_le_bytes(), idle_saves: 0 });
    }

    pub fn save(&self, root: &Path) -> Option<()> {
        let mut bytes = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.idle_saves < MAX_IDLE_SAVES) {
            bytes.extend([entry.stamp, entry.hash].as_flattened());
            bytes.push(entry.idle_saves + 1);
        }
        bytes.extend(XxHash3_128::oneshot(&bytes).to_le_bytes());
        // Two saves at once, or one that is cut short, leave a file that fails its check.
        let written = fs::write(INDEXES.make().ok()?.join(name(root)?), bytes);
        INDEXES.sweep();
        written.ok()
    }
}

fn name(root: &Path) -> Option<String> {
    let root = std::path::absolute(root).ok()?;
    Some(format!("{:032x}", XxHash3_128::oneshot(&[BOOT.as_deref()?, as_bytes(&root)].concat())))
}
