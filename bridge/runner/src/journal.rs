//! The file in which command ids and marks outlast a runner: one line of JSON, and then the
//! fingerprint of each id in 8 bytes.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bridge_wire::ids::Generation;
use serde::{Deserialize, Serialize};

use crate::command::{MOST_IDS, UsedIds};

const FILE: &str = "journal";
const VERSION: u32 = 1;
const MOST_MARKS: usize = 64;
pub const LONGEST_MARK: usize = 256;
const ID_BYTES: usize = size_of::<u64>();
/// Every id, and room to spare for the first line.
const MOST_BYTES: usize = MOST_IDS * ID_BYTES + (1 << 20);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Head {
    version: u32,
    /// The lease that the ids belong to.
    generation: Option<Generation>,
    marks: Vec<String>,
}

pub struct Journal {
    folder: PathBuf,
    head: Head,
    /// The marks that the file had before this runner wrote to it.
    pub found_marks: Vec<String>,
    /// The file's ids, until it is known whether they are this lease's.
    unclaimed: Vec<u64>,
    /// The file and its length, while it lacks no id.
    end: Option<(File, u64)>,
    /// Whether each id is written as it is first seen.
    pub records: bool,
}

impl Journal {
    /// Only reads, so that a sandbox whose disk is full can still wake.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(FILE);
        let mut bytes = Vec::new();
        match File::open(&path) {
            Ok(file) => _ = file.take(MOST_BYTES as u64).read_to_end(&mut bytes)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        // A damaged file has no marks, so no bridge takes it for a restored one.
        let (head, unclaimed, length) = parse(&bytes).unwrap_or_default();
        if head.version > VERSION {
            return Err(io::Error::other("a later release wrote it"));
        }
        Ok(Self {
            folder: folder.into(),
            found_marks: head.marks.clone(),
            head,
            unclaimed,
            end: File::options().write(true).open(path).ok().map(|file| (file, length)),
            records: false,
        })
    }

    /// Says whose sandbox this is. The file's ids count as used if they are that lease's.
    pub fn claim(&mut self, generation: Generation, ids: &mut UsedIds) {
        let found = std::mem::take(&mut self.unclaimed);
        let is_own = self.head.generation.as_ref() == Some(&generation);
        if !is_own || !ids.is_empty() {
            self.end = None;
        }
        if is_own {
            ids.inherit(found);
        }
        self.head.generation = Some(generation);
    }

    /// Adds an id that is already among `ids`. After a failure, the next one writes them all.
    pub fn record(&mut self, fingerprint: u64, ids: &UsedIds) -> io::Result<()> {
        match self.end.take() {
            _ if !self.records => {}
            Some((file, length)) => {
                file.write_all_at(&fingerprint.to_le_bytes(), length)?;
                self.end = Some((file, length + ID_BYTES as u64));
            }
            None => self.replace(self.head.clone(), ids, |_| Ok(()))?,
        }
        Ok(())
    }

    /// Writes the mark and every id, through to the disk. A failure leaves the file as it was.
    pub fn mark(&mut self, mark: String, ids: &UsedIds) -> io::Result<()> {
        let mut head = self.head.clone();
        head.marks.retain(|known| *known != mark);
        head.marks.push(mark);
        head.marks.drain(..head.marks.len().saturating_sub(MOST_MARKS));
        self.replace(head, ids, File::sync_data)
    }

    fn replace(
        &mut self,
        head: Head,
        ids: &UsedIds,
        sync: fn(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let head = Head { version: VERSION, ..head };
        let mut bytes = serde_json::to_vec(&head)?;
        bytes.push(b'\n');
        bytes.extend(self.unclaimed.iter().copied().chain(ids.all()).flat_map(u64::to_le_bytes));
        fs::create_dir_all(&self.folder)?;
        let draft = self.folder.join(FILE).with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)
            .and_then(|()| sync(&file))
            .and_then(|()| fs::rename(&draft, self.folder.join(FILE)))
            .inspect_err(|_| _ = fs::remove_file(&draft))?;
        self.head = head;
        self.end = Some((file, bytes.len() as u64));
        Ok(())
    }
}

/// The first line, the ids, and the length without an id that was cut short.
fn parse(bytes: &[u8]) -> Option<(Head, Vec<u64>, u64)> {
    let (line, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
    let (ids, torn) = rest.as_chunks::<ID_BYTES>();
    let ids = ids.iter().copied().map(u64::from_le_bytes).collect();
    Some((serde_json::from_slice(line).ok()?, ids, (bytes.len() - torn.len()) as u64))
}

#[cfg(test)]
mod tests {
    use bridge_wire::ids::CommandId;

    use super::*;
    use crate::command::fingerprint;

    #[test]
    fn no_id_or_recent_mark_is_lost_across_restarts_and_torn_writes() {
        let folder = tempfile::tempdir().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut used = Vec::<CommandId>::new();
        let mut marks = Vec::new();
        for _ in 0..40 {
            let mut journal = Journal::open(folder.path()).unwrap();
            let mut ids = UsedIds::default();
            journal.claim(Generation::from_random([1; 16]), &mut ids);
            journal.records = true;
            assert_eq!(journal.found_marks, marks[marks.len().saturating_sub(MOST_MARKS)..]);
            assert!(
                ids.all().count() == used.len() && used.iter().all(|id| ids.admit(id).is_err())
            );
            for _ in 0..rng.usize(1..20) {
                let id: CommandId = rng.u64(..).to_string().parse().unwrap();
                if rng.u8(..5) == 0 {
                    journal.mark(id.to_string(), &ids).unwrap();
                    marks.push(id.to_string());
                }
                ids.start(&id);
                journal.record(fingerprint(id.as_str()), &ids).unwrap();
                used.push(id);
            }
            let (file, length) = journal.end.unwrap();
            file.write_all_at(&[b'\n'; ID_BYTES][..rng.usize(..ID_BYTES)], length).unwrap();
        }
        assert!(marks.len() > MOST_MARKS);
    }
}
