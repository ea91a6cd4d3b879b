//! Guarding the operator's repository, whose branch the host's copy back moves and whose index it
//! resets, whatever the operator is doing there.

use std::path::{Path, PathBuf};

use host_sandbox::Result;
use host_sandbox::git::{Repository, SetAside};

use super::excluded::Excluded;

/// The repository that tracks the project's files. `base` is the commit that the run began with, and
/// is empty if the host sent none, as for a subfolder.
pub async fn repository_of(folder: &Path, base: &str) -> Result<Option<Repository>> {
    match Repository::around(folder).await {
        found if !base.is_empty() => found.map(Some),
        Ok(repository) if repository.has_committed(folder).await => Ok(Some(repository)),
        _ => Ok(None),
    }
}

/// Why the host must not touch it.
pub async fn obstacle(repository: &Repository, base: &str) -> Result<Option<&'static str>> {
    Ok(if repository.is_in_mid_operation().await? {
        Some("a merge, a rebase or the like is under way in the project's folder")
    } else if !base.is_empty() && !repository.has_work_of(base).await {
        Some("the branch that is checked out now lacks the commit that the run began with")
    } else {
        None
    })
}

/// The repository as it was before the copy back.
pub struct Checkout {
    repository: Repository,
    /// Its commit, unless the host will leave the branch and the index alone.
    head: Option<String>,
    pub set_aside: Option<SetAside>,
}

impl Checkout {
    /// `replaced` are the files in `folder` that the host is about to overwrite or delete.
    pub async fn save(
        repository: Repository,
        folder: &Path,
        replaced: &[PathBuf],
        lease: &str,
    ) -> Result<Self> {
        let reason = format!("Before the copy back from lease {lease}");
        let set_aside = repository.set_aside(folder, replaced, &reason).await?;
        let head = Some(repository.head().await?).filter(|_| repository.top() == folder);
        Ok(Self { repository, head, set_aside })
    }

    /// For after the copy back. Gives the files that can't be made as the agent has committed them.
    pub async fn put_right(&self, excluded: &Excluded) -> Result<Vec<PathBuf>> {
        let Some(head) = &self.head else { return Ok(Vec::new()) };
        // The host has moved the branch, and left these files as they were.
        let clashing = self.repository.update_files(head, |path| excluded.covers(path)).await?;
        if let Some(set_aside) = &self.set_aside {
            self.repository.stage_again(set_aside).await?;
        }
        Ok(clashing)
    }

    /// Whether it has the work of `commit`, which may be anything that a sandbox has said.
    pub async fn has_work_of(&self, commit: &str) -> bool {
        self.head.is_none() || self.repository.has_work_of(commit).await
    }
}
