//! What a caller asks for, and what it is told.

use std::path::{Path, PathBuf};

use crate::trail::{as_bytes, as_path};

/// One file or tree to move. A link that `source` itself names is always followed.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    pub source: PathBuf,
    /// Missing parents are created. In a pull, links are followed only in the parents of an
    /// absolute target, and not after a `/./` in it.
    pub target: PathBuf,
    pub kind: Kind,
    /// The mode of the target itself, whether file or folder.
    pub mode: Option<u32>,
    /// Patterns as for GNU tar's `--exclude`.
    pub exclude: Vec<String>,
    /// Send what the links in a tree lead to, as `tar -h` does.
    pub follow_symlinks: bool,
    /// Leave out `.git` and what git ignores. Whatever is left out also stays at the target.
    pub gitignore: bool,
}

impl Mapping {
    /// The name that the source has inside a target folder; none if its contents are meant.
    pub(crate) fn source_name(&self) -> Option<&Path> {
        let mut names = as_bytes(&self.source).rsplit(|&byte| byte == b'/');
        let name = names.find(|name| !name.is_empty())?;
        (!matches!(name, b"." | b"..")).then(|| as_path(name))
    }
}

/// What the source must be, and how it lands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// A regular file, which becomes the target.
    File,
    /// A folder, whose contents **replace** the target's: what the source lacks is deleted.
    Directory,
    /// As `cp -r`, deleting nothing: the source goes into the target if that is a folder or ends
    /// in `/`, and otherwise becomes it. `DIR/.` means the contents of `DIR`.
    #[default]
    Any,
}

/// The most that one pull accepts, over all its mappings. By default 64 GiB and a million entries.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of file content written, holes and reused parts included.
    pub max_bytes: u64,
    /// Files, folders and links.
    pub max_entries: u64,
}

impl Limits {
    /// What the host sends is its own choice; the count only ends a tree that links multiply.
    pub(crate) const PUSH: Self = Self { max_bytes: u64::MAX, max_entries: 5_000_000 };
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 64 << 30, max_entries: 1_000_000 }
    }
}

/// What a transfer did. Only regular files are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Files whose content was sent.
    pub files: u64,
    /// The size of those files, however little of it had to travel.
    pub bytes: u64,
}

/// How much of the content that has to be sent has been.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub bytes: u64,
    pub total_bytes: u64,
}

/// Counts what is sent or received, and tells the caller.
pub(crate) struct Meter<'a> {
    pub totals: Totals,
    total_bytes: u64,
    report: &'a mut dyn FnMut(Progress),
}

impl<'a> Meter<'a> {
    pub fn start(total_bytes: u64, report: &'a mut dyn FnMut(Progress)) -> Self {
        report(Progress { bytes: 0, total_bytes });
        Self { totals: Totals::default(), total_bytes, report }
    }

    pub fn add_bytes(&mut self, count: u64) {
        self.totals.bytes = self.totals.bytes.saturating_add(count);
        let bytes = self.totals.bytes;
        (self.report)(Progress { bytes, total_bytes: self.total_bytes.max(bytes) });
    }
}
