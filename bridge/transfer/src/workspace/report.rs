//! What a sync or a pull tells its caller. Paths are from the workspace, and name files and links.

use std::path::PathBuf;

/// What a sync does to the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    pub added: Vec<PathBuf>,
    pub updated: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    /// Those of them in which the sandbox made a change that was never pulled.
    pub unpulled: Vec<PathBuf>,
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
    pub clashes: Vec<Clash>,
    /// The folder on this machine that has the earlier versions of what was updated and deleted.
    pub saved_in: Option<PathBuf>,
    /// Each `.git` that was left out.
    pub git_left_out: Vec<PathBuf>,
    /// Ignored folders that were left out, since the folder has a different one of its own.
    pub ignored_left_out: Vec<PathBuf>,
    /// Files that vanished from the sandbox during the pull, or can't be read there.
    pub unreadable: Vec<PathBuf>,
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
    /// Where the sandbox's version was put; none if the sandbox deleted it.
    pub beside: Option<PathBuf>,
}
