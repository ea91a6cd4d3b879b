//! What a sync sends from a folder on this machine: in each repository, what git lists.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use rustix::fs::Stat;

use super::listing::{has_draft, is_path, is_within, split, steps};
use super::tree::{Tree, is_folder};
use super::walk::Visible;
use crate::error::{Error, Result};
use crate::gitignore::{IgnoreFiles, Repository, Rules, git};
use crate::trail::join;

/// Is shown each entry, in no order and perhaps twice.
type Visitor<'a> = dyn FnMut(&mut Tree, Vec<u8>, &Stat) -> Result<()> + 'a;

pub(crate) struct Source<'a> {
    visit: &'a mut Visitor<'a>,
    /// Those that have been shown for the sake of something in them.
    folders: BTreeSet<Vec<u8>>,
    pub rules: Rules,
    pub ignore_files: IgnoreFiles,
    /// What git lists, and can't be reached.
    pub unreachable: BTreeSet<Vec<u8>>,
}

impl<'a> Source<'a> {
    /// Visits what is to be sent.
    pub fn find(tree: &mut Tree, visit: &'a mut Visitor<'a>) -> Result<Self> {
        let mut source = Self {
            visit,
            folders: BTreeSet::new(),
            rules: Rules::new(),
            ignore_files: IgnoreFiles::new(),
            unreachable: BTreeSet::new(),
        };
        let is_repository = source.add_repository(tree, b"")?;
        // Git says nothing of empty folders, nor of a folder that is in no repository.
        let visible = Visible::find(tree, &source.rules)?;
        let mut listed = if is_repository { vec![Vec::new()] } else { Vec::new() };
        let is_listed =
            |listed: &[Vec<u8>], path: &[u8]| listed.iter().any(|it| is_within(path, it));
        for folder in visible.repositories {
            if !is_listed(&listed, &folder) && source.add_repository(tree, &folder)? {
                listed.push(folder);
            }
        }
        let mut last_holder = Vec::new();
        for (path, is_folder) in visible.entries {
            let is_empty_folder = is_folder && last_holder != path;
            split(&path).0.clone_into(&mut last_holder);
            if (is_empty_folder || !is_listed(&listed, &path))
                && let Some(stat) = tree.stat(&path)?
            {
                source.add(tree, path, &stat)?;
            }
        }
        Ok(Self { ignore_files: visible.ignore_files, ..source })
    }

    fn stat(&mut self, tree: &mut Tree, path: &[u8]) -> Result<Option<Stat>> {
        match tree.stat(path) {
            Err(error) if error.is_denied() => {
                self.unreachable.insert(path.into());
                Ok(None)
            }
            found => found,
        }
    }

    /// Adds an entry, and the folders on the way to it.
    fn add(&mut self, tree: &mut Tree, path: Vec<u8>, stat: &Stat) -> Result<()> {
        let holder = split(&path).0;
        if !self.folders.contains(holder) {
            for step in steps(holder) {
                if self.folders.insert(step.into())
                    && let Some(stat) = tree.stat(step)?
                {
                    (self.visit)(tree, step.into(), &stat)?;
                }
            }
        }
        (self.visit)(tree, path, stat)
    }

    /// Adds what git lists below `folder`, and says whether git speaks for that folder.
    fn add_repository(&mut self, tree: &mut Tree, folder: &[u8]) -> Result<bool> {
        let place = tree.path(folder);
        let listing = ask_git(&place, folder.is_empty())?;
        // Whoever names an ignored folder means what is in it.
        let is_ignored =
            || git(&place, &["check-ignore", "-q", "."]).is_ok_and(|it| it.status.success());
        if listing.as_ref().is_some_and(Vec::is_empty) && is_ignored() {
            return Ok(false);
        }
        if listing.is_some() || folder.is_empty() {
            self.rules.insert(folder.into(), Repository::rules_around(&place));
        }
        let Some(listing) = listing else { return Ok(false) };
        // A repository that is no submodule ends in a slash, and an unmerged file comes thrice.
        let paths = listing.split(|&byte| byte == 0);
        let paths = paths.map(|path| path.strip_suffix(b"/").unwrap_or(path));
        let is_sent = |path: &&[u8]| is_path(path) && !has_draft(path);
        for path in paths.filter(is_sent).collect::<BTreeSet<_>>() {
            let path = join(folder, path);
            // Git also lists what was deleted, is outside a sparse checkout, or is now behind a link.
            let Some(stat) = self.stat(tree, &path)? else { continue };
            if is_folder(&stat) && self.stat(tree, &join(&path, b".git"))?.is_some() {
                self.add_repository(tree, &path)?;
            }
            self.add(tree, path, &stat)?;
        }
        Ok(true)
    }
}

/// Git's listing; none if `folder` is in no repository, or git is not installed.
fn ask_git(folder: &Path, is_root: bool) -> Result<Option<Vec<u8>>> {
    if !folder.ancestors().any(|above| above.join(".git").symlink_metadata().is_ok()) {
        return Ok(None);
    }
    let output =
        match git(folder, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|cause| Error::file("run git in", folder, cause))?,
        };
    if output.status.success() {
        return Ok(Some(output.stdout));
    }
    let message = String::from_utf8_lossy(&output.stderr);
    // A stray `.git` elsewhere makes no repository. In the folder itself, it is a damaged one.
    if message.contains("not a git repository (or any")
        && !(is_root && folder.join(".git").exists())
    {
        return Ok(None);
    }
    Err(Error::new(
        format_args!(
            "git refuses {}: {}",
            folder.display(),
            message.split_whitespace().collect::<Vec<_>>().join(" ")
        ),
        "mend that, so that `git status` works there; nothing was changed",
    ))
}
