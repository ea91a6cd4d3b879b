//! Amending the copy of the workspace that the host is about to lay over the operator's checkout.
//!
//! The host deletes each file that this copy lacks, even one that it never sent, such as a
//! submodule's. It overwrites each entry that differs, even one that the operator has just edited.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::excluded::Excluded;
use super::listing::{Fate, Listing};

/// The host writes this on both sides, for each run.
const HOSTS_OWN: &str = ".claude/settings.local.json";

pub struct Staging {
    pub copy: PathBuf,
    pub checkout: PathBuf,
    pub listing: Listing,
    pub excluded: Excluded,
    /// The files whose edits git passes over, so that the host sent them as they were committed.
    pub hidden_from_git: HashSet<PathBuf>,
}

#[derive(Default)]
pub struct Findings {
    /// What both sides have changed, which the caller must settle.
    pub contested: Vec<PathBuf>,
    /// The operator's files that the agent was sent, and has changed or deleted.
    pub replaced: Vec<PathBuf>,
    /// Whether the operator has made, changed or deleted any file since the run began.
    pub operator_has_worked: bool,
}

impl Staging {
    /// Makes the copy like the checkout in all that the agent neither changed nor deleted.
    pub fn amend(&self) -> io::Result<Findings> {
        let mut findings = Findings::default();
        self.amend_folder(Path::new(""), &mut findings)?;
        Ok(findings)
    }

    /// Whether both sides have a plain file there, to which no link leads.
    pub fn has_two_files(&self, path: &Path) -> bool {
        let is_file =
            |root: &PathBuf| root.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
        [&self.copy, &self.checkout].into_iter().all(is_file)
    }

    /// Makes the copy say what the checkout has at `path`, which may be nothing.
    pub fn keep_operators(&self, path: &Path) -> io::Result<()> {
        let from = self.checkout.join(path);
        let to = self.copy.join(path);
        match to.symlink_metadata() {
            Ok(old) if old.is_dir() => fs::remove_dir_all(&to)?,
            Ok(_) => fs::remove_file(&to)?,
            Err(_) => to.parent().map_or(Ok(()), fs::create_dir_all)?,
        }
        match from.symlink_metadata() {
            Ok(kind) if kind.is_symlink() => symlink(fs::read_link(from)?, to),
            Ok(kind) if kind.is_dir() => {
                fs::create_dir(to)?;
                let mut wanted =
                    entries(&self.checkout, path).filter(|it| !self.excluded.names(it));
                wanted.try_for_each(|entry| self.keep_operators(&entry))
            }
            Ok(kind) if kind.is_file() => fs::copy(from, to).map(drop),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// It goes on only into what is a real folder, or is missing, on each side. So it writes through
    /// no link of the sandbox's.
    fn amend_folder(&self, folder: &Path, findings: &mut Findings) -> io::Result<()> {
        let paths = entries(&self.checkout, folder).chain(entries(&self.copy, folder));
        for path in BTreeSet::from_iter(paths.filter(|path| !self.excluded.names(path))) {
            let agents = self.copy.join(&path).symlink_metadata().ok();
            let operators = self.checkout.join(&path).symlink_metadata();
            findings.operator_has_worked |= match &operators {
                Ok(it) => !it.is_dir() && self.is_recent(it),
                Err(_) => self.listing.fate(&path) != Fate::NotSent,
            };
            match (operators, agents) {
                (_, Some(_)) if path == Path::new(HOSTS_OWN) => {}
                (Ok(operators), None) => self.amend_only_operators(path, &operators, findings)?,
                (Ok(operators), Some(agents)) => {
                    self.amend_both(path, &operators, &agents, findings)?;
                }
                (Err(error), Some(agents)) if error.kind() == io::ErrorKind::NotFound => {
                    self.amend_only_agents(path, &agents, findings)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn amend_only_operators(
        &self,
        path: PathBuf,
        operators: &Metadata,
        findings: &mut Findings,
    ) -> io::Result<()> {
        match self.listing.fate(&path) {
            fate if operators.is_dir() => {
                if fate != Fate::Deleted {
                    fs::create_dir_all(self.copy.join(&path))?;
                }
                self.amend_folder(&path, findings)?;
            }
            Fate::Deleted if self.is_news(&path, operators) => findings.contested.push(path),
            Fate::Deleted => findings.replaced.push(path),
            // It is new, so the host will leave it alone, and a program may have it open.
            Fate::NotSent if self.is_recent(operators) && !self.is_nested(&path) => {}
            _ => self.keep_operators(&path)?,
        }
        Ok(())
    }

    fn amend_only_agents(
        &self,
        path: PathBuf,
        agents: &Metadata,
        findings: &mut Findings,
    ) -> io::Result<()> {
        match self.listing.fate(&path) {
            Fate::NotSent | Fate::Deleted => {}
            _ if agents.is_dir() => {
                self.amend_folder(&path, findings)?;
                // It stays if the agent has put something there.
                _ = fs::remove_dir(self.copy.join(&path));
            }
            Fate::Unchanged => self.keep_operators(&path)?,
            Fate::Touched => findings.contested.push(path),
        }
        Ok(())
    }

    fn amend_both(
        &self,
        path: PathBuf,
        operators: &Metadata,
        agents: &Metadata,
        findings: &mut Findings,
    ) -> io::Result<()> {
        if agents.is_dir() && operators.is_dir() {
            self.amend_folder(&path, findings)?;
        } else if !agents.is_dir() && self.listing.fate(&path) == Fate::Unchanged {
            // What was sent may differ from it, as it does under a filter or with another mode.
            self.keep_operators(&path)?;
        } else if !self.is_same(&path, operators, agents) {
            match self.files_that_were_sent(&path) {
                Some(files) => findings.replaced.extend(files),
                None => findings.contested.push(path),
            }
        }
        Ok(())
    }

    /// The operator's files at `path` and below it. None if the agent was not sent one as it is now.
    fn files_that_were_sent(&self, path: &Path) -> Option<Vec<PathBuf>> {
        let operators = self.checkout.join(path).symlink_metadata().ok()?;
        if self.is_news(path, &operators) {
            return None;
        }
        if !operators.is_dir() {
            return Some(vec![path.into()]);
        }
        let below = entries(&self.checkout, path).map(|entry| self.files_that_were_sent(&entry));
        below.collect::<Option<Vec<_>>>().map(|files| files.concat())
    }

    /// Whether the agent may not have seen it as it is now.
    fn is_news(&self, path: &Path, operators: &Metadata) -> bool {
        self.listing.fate(path) == Fate::NotSent
            || self.is_recent(operators)
            || self.hidden_from_git.contains(path)
    }

    /// Whether it is in a repository of its own, none of whose files the host has sent.
    fn is_nested(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
        folders.any(|folder| self.checkout.join(folder).join(".git").exists())
    }

    fn is_recent(&self, file: &Metadata) -> bool {
        file.ctime() * 1000 + file.ctime_nsec() / 1_000_000 >= self.listing.began_ms
    }

    fn is_same(&self, path: &Path, operators: &Metadata, agents: &Metadata) -> bool {
        let read = |root: &PathBuf| match agents.is_file() {
            true => fs::read(root.join(path)).ok(),
            false => {
                Some(fs::read_link(root.join(path)).ok()?.into_os_string().into_encoded_bytes())
            }
        };
        (operators.file_type(), operators.len()) == (agents.file_type(), agents.len())
            && read(&self.copy).is_some_and(|agents| read(&self.checkout) == Some(agents))
    }
}

/// The paths in a folder, from `root`. The host too takes one that it can't read for an empty one.
fn entries(root: &Path, folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    names.map(move |entry| folder.join(entry.file_name()))
}

#[cfg(test)]
mod tests;
