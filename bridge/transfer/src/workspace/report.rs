//! What a sync or a pull tells its caller. Paths are from the workspace, and name files and links.

use std::path::PathBuf;

use super::listing::to_path;

/// What a sync does to the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    pub added: Vec<PathBuf>,
    pub updated: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    /// Those of them in which the sandbox made a change that was never pulled.
    pub unpulled: Vec<PathBuf>,
    /// Those whose version in the sandbox was pulled, and has since been changed in the folder.
    pub superseded: Vec<PathBuf>,
    /// The folder on this machine that has the sandbox's versions of those two kinds.
    pub saved_in: Option<PathBuf>,
    /// What can't be read on one side or the other, and is left as it is.
    pub unreadable: Vec<PathBuf>,
    /// After a merge: the files in which both sides had changed lines, and the sandbox now has both.
    pub merged: Vec<PathBuf>,
    /// After a merge: all in which the sandbox still has a change of its own.
    pub spared: Vec<PathBuf>,
}

/// Work in the sandbox that a sync is about to overwrite.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unpulled {
    pub paths: Vec<PathBuf>,
    /// The folder on this machine that now has a copy of them, if there was any to copy.
    pub saved_in: Option<PathBuf>,
}

/// What a pull did to the folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pulled {
    pub added: Vec<PathBuf>,
    pub updated: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    /// Both sides changed different lines of these, and they now have the changes of both.
    pub merged: Vec<PathBuf>,
    pub clashes: Vec<Clash>,
    /// Files that were pulled before and have since been changed here, and so stay as they are.
    pub changed_since: Vec<PathBuf>,
    /// The folder on this machine that has the earlier versions of what was replaced and deleted.
    pub saved_in: Option<PathBuf>,
    /// For a pull that has yet to be made: the files to which it gives a mode, and the empty folders
    /// that it makes, which no patch can express. Each has that mode.
    pub beyond_patch: Vec<(PathBuf, u32)>,
    /// Each `.git` that was left out.
    pub git_left_out: Vec<PathBuf>,
    /// What was left out because it is ignored, or is a folder that a tool can build again.
    pub ignored_left_out: Vec<PathBuf>,
    /// Files that vanished from the sandbox during the pull, or can't be read there.
    pub unreadable: Vec<PathBuf>,
    /// What the sandbox has changed, and can't be read in the folder.
    pub unreadable_here: Vec<PathBuf>,
    /// The folder that was last synced, if that is another, so that this one has no base.
    pub synced_elsewhere: Option<PathBuf>,
    /// The paths and globs that matched nothing.
    pub unmatched: Vec<PathBuf>,
}

/// A path that both sides changed. What is here was left as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Clash {
    pub path: PathBuf,
    /// Where the sandbox's version was put, which may be outside the folder; none if it was deleted.
    pub beside: Option<PathBuf>,
}

impl Clash {
    pub(crate) fn beside(path: &[u8], beside: &[u8]) -> Self {
        Self { path: to_path(path), beside: Some(to_path(beside)) }
    }
}

/// What taking a pull back did to its folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undone {
    pub folder: PathBuf,
    pub changed: Pulled,
    /// What stays as it is: it has changed since the pull, or no copy of the earlier version is kept.
    pub left: Vec<PathBuf>,
    /// The folder on this machine in which the pull saved what it replaced.
    pub earlier_in: Option<PathBuf>,
}
