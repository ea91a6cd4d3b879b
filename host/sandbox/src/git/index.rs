//! A repository's index, as the lists from which git in a sandbox builds the same one. The file
//! itself can't go: it may be split, and its extensions name objects that are not sent.

use std::collections::{BTreeSet, HashSet};

use host_runtime::Result;

use super::filtered::Filtered;
use super::program::{records, split};
use super::repository::Repository;
use super::settings::Config;

/// In each list a NUL ends every record.
#[derive(Default)]
pub struct Index {
    /// As `git update-index --index-info` reads them.
    pub entries: Vec<u8>,
    pub skip_worktree: Vec<u8>,
    pub assume_unchanged: Vec<u8>,
    pub intent_to_add: Vec<u8>,
    /// The ids of the contents that HEAD lacks.
    pub staged: BTreeSet<String>,
    pub filtered: Filtered,
}

impl Index {
    pub async fn of(repository: &Repository, head: Option<&str>, config: &Config) -> Result<Self> {
        let listing = repository.git(["ls-files", "--stage", "-v", "-z"]).output().await?;
        let tree = match head {
            Some(head) => repository.git(["ls-tree", "-r", "-z", head]).output().await?,
            None => Vec::new(),
        };
        let committed: HashSet<_> = records(&tree, 0).map(|entry| field(entry, 2)).collect();
        let added = ["--ita-invisible-in-index", "--diff-filter=A", "--ignore-submodules"];
        let added = repository.git(["diff-files", "--name-only", "-z"]).args(added);
        let mut index = Self {
            intent_to_add: added.output().await?,
            filtered: Filtered::of(repository, config, &listing).await?,
            ..Self::default()
        };
        for record in records(&listing, 0) {
            let (tag, entry) = split(record, b' ');
            let id = field(entry, 1);
            let path = split(entry, b'\t').1;
            index.entries.extend([entry, b"\0"].concat());
            if tag.eq_ignore_ascii_case(b"S") {
                index.skip_worktree.extend([path, b"\0"].concat());
            }
            if tag.iter().all(u8::is_ascii_lowercase) && field(entry, 2) == b"0" {
                index.assume_unchanged.extend([path, b"\0"].concat());
            }
            if field(entry, 0) != b"160000" && !committed.contains(id) {
                index.staged.insert(String::from_utf8_lossy(id).into());
            }
        }
        Ok(index)
    }
}

/// One of the words before an entry's path.
fn field(entry: &[u8], number: usize) -> &[u8] {
    records(split(entry, b'\t').0, b' ').nth(number).unwrap_or_default()
}
