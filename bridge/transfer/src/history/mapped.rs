//! The files that a process can write through a memory map, which changes none of their times.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

#[derive(Default)]
pub(super) struct Mapped {
    /// A file of another disk may share one of these numbers, which costs only a needless read.
    pub inodes: BTreeSet<u64>,
    /// Whether any was opened by a name in the workspace.
    pub is_any_inside: bool,
}

impl Mapped {
    pub fn find(workspace: &Path) -> Self {
        let workspace = fs::canonicalize(workspace).unwrap_or_default();
        let inside = format!(" {}", workspace.join("").display());
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut mapped = Self::default();
        for table in processes.filter_map(|process| fs::read(process.path().join("maps")).ok()) {
            for line in String::from_utf8_lossy(&table).lines() {
                if let Some(inode) = written_inode(line) {
                    mapped.inodes.insert(inode);
                    mapped.is_any_inside |= line.contains(&inside);
                }
            }
        }
        mapped
    }
}

/// A line has addresses, rights such as `rw-s`, an offset, a device, an inode and a path.
fn written_inode(line: &str) -> Option<u64> {
    let mut fields = line.split_ascii_whitespace();
    fields.nth(1).filter(|rights| rights.contains('w') && rights.ends_with('s'))?;
    fields.nth(2)?.parse().ok()
}
