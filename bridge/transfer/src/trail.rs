//! Where in a tree a walk is, and which names a walk may take.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128;

use crate::error::{Error, Result};
use crate::stream::Input;

/// A walk holds a descriptor for each level, and macOS allows a process 256 by default.
pub(crate) const MAX_DEPTH: usize = 200;
/// 255 UTF-16 units, which macOS allows, take this many bytes at most.
pub(crate) const MAX_NAME: usize = 765;
pub(crate) const MAX_PATH: usize = 4096;

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Stands for a path within a tree, alike on both sides.
pub(crate) fn key_of(path: &[u8]) -> u128 {
    XxHash3_128::oneshot(path)
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.into() } else { [folder, name].join(&b'/') }
}

/// Whether `name` is a single step down.
pub(crate) fn is_name(name: &[u8]) -> bool {
    !(matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0))
}

/// Whether git, on some disk, takes `name` for its own folder.
pub(crate) fn is_git(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git")
}

pub(crate) fn too_deep(root: &Path) -> Error {
    Error::new(
        format_args!("{} is nested over {MAX_DEPTH} deep", root.display()),
        "exclude the deepest folders, or move them as an archive",
    )
}

pub(crate) struct Trail {
    root: PathBuf,
    relative: Vec<u8>,
    /// The length of `relative` before each step.
    steps: Vec<usize>,
}

impl Trail {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), relative: Vec::new(), steps: Vec::new() }
    }

    pub fn push(&mut self, name: &[u8]) -> Result<()> {
        if self.steps.len() == MAX_DEPTH {
            return Err(too_deep(&self.root));
        }
        self.steps.push(self.relative.len());
        if !self.relative.is_empty() {
            self.relative.push(b'/');
        }
        self.relative.extend_from_slice(name);
        Ok(())
    }

    pub fn pop(&mut self) {
        self.relative.truncate(self.steps.pop().unwrap_or(0));
    }

    pub fn depth(&self) -> usize {
        self.steps.len()
    }

    /// The path from the root; empty for the root itself.
    pub fn relative(&self) -> &[u8] {
        &self.relative
    }

    pub fn key(&self) -> u128 {
        key_of(&self.relative)
    }

    /// For messages only: files are reached by descriptors.
    pub fn path(&self) -> PathBuf {
        match self.depth() {
            0 => self.root.clone(),
            _ => self.root.join(as_path(&self.relative)),
        }
    }

    /// Names this place in the error of `result`.
    pub fn check<T>(
        &self,
        action: &str,
        result: std::result::Result<T, impl Into<io::Error>>,
    ) -> Result<T> {
        result.map_err(|cause| Error::file(action, &self.path(), cause))
    }
}

/// Reads the names in one folder, and takes their number from the entries that are still allowed.
/// Each is a single step down, and none comes twice.
pub(crate) fn read_names(input: &mut Input, entries: &mut Allowance) -> Result<Vec<Vec<u8>>> {
    let count = input.number()?;
    entries.take(count)?;
    let mut names: Vec<Vec<u8>> = Vec::new();
    for _ in 0..count {
        let name = input.bytes(MAX_NAME)?;
        if !is_name(&name) {
            return Err(Error::protocol(format_args!("the name \"{}\"", name.escape_ascii())));
        }
        if names.last().is_some_and(|last| *last >= name) {
            return Err(Error::protocol("a name twice, or out of order"));
        }
        names.push(name);
    }
    Ok(names)
}

/// What is left of a limit.
pub(crate) struct Allowance {
    limit: u64,
    left: u64,
    unit: &'static str,
}

impl Allowance {
    pub fn entries(limit: u64) -> Self {
        Self { limit, left: limit, unit: "entries" }
    }

    pub fn bytes(limit: u64) -> Self {
        Self { limit, left: limit, unit: "bytes" }
    }

    pub fn take(&mut self, count: u64) -> Result<()> {
        let left = self.left.checked_sub(count);
        self.left = left.ok_or_else(|| Error::over_limit(self.limit, self.unit))?;
        Ok(())
    }
}
