//! Which entries of a tree a mapping leaves out.

use std::os::fd::BorrowedFd;

use crate::error::Result;
use crate::exclude::Excludes;
use crate::gitignore::Ignores;
use crate::job::Task;
use crate::trail::Trail;

pub(crate) struct Filter {
    excludes: Excludes,
    ignores: Option<Ignores>,
}

impl Filter {
    pub fn new(task: &Task) -> Result<Self> {
        Ok(Self {
            excludes: Excludes::new(&task.mapping.exclude)?,
            ignores: task.mapping.gitignore.then(|| Ignores::new(&task.repository)),
        })
    }

    /// To be called for each folder before anything in it is asked about.
    pub fn enter(&mut self, folder: BorrowedFd, trail: &Trail) {
        if let Some(ignores) = &mut self.ignores {
            ignores.enter(folder, trail.relative());
        }
    }

    /// Whether the mapping alone rules the entry out, whatever the files of either side say.
    pub fn forbids(&self, trail: &Trail) -> bool {
        let path = trail.relative();
        self.excludes.matches(path)
            || (self.ignores.is_some() && (path == b".git" || path.ends_with(b"/.git")))
    }

    /// Whether the entry is none of the transfer's business at the target. Without `gitignore`
    /// there is no such thing: a replaced folder loses even what is excluded.
    pub fn spares(&self, trail: &Trail, is_folder: bool) -> bool {
        self.ignores.is_some() && (self.forbids(trail) || self.ignores(trail, is_folder))
    }

    pub fn ignores(&self, trail: &Trail, is_folder: bool) -> bool {
        self.ignores.as_ref().is_some_and(|ignores| ignores.matches(trail.relative(), is_folder))
    }
}
