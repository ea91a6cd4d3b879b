//! What the host's copy back passes over: ignored paths, and any entry that has one of a few names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Those names, which count whether or not git ignores them.
pub const PASSED_OVER: [&str; 9] =
    ["build", "coverage", "dist", "out", "vendor", ".cache", ".next", ".turbo", "node_modules"];

#[derive(Clone)]
pub struct Excluded(HashSet<PathBuf>);

impl Excluded {
    /// From the host's patterns, each a path from the top, or `*/` and a name.
    pub fn new(patterns: &[impl AsRef<Path>]) -> Self {
        Self(patterns.iter().map(|pattern| pattern.as_ref().into()).collect())
    }

    pub fn names(&self, path: &Path) -> bool {
        let anywhere = path.file_name().map(|name| Path::new("*").join(name));
        self.0.contains(path) || anywhere.is_some_and(|pattern| self.0.contains(&pattern))
    }

    /// Whether it names the path or a folder above it.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.names(path))
    }
}
