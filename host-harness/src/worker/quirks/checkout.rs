//! Guarding the operator's repository, whose branch the host's copy back moves and whose index it
//! resets, whatever the operator is doing there.

use std::path::PathBuf;

use host_harness::Result;
use host_harness::git::{Repository, SetAside};

/// The host copies no file from under a folder of these names, whether or not git ignores it.
pub const PASSED_OVER: [&str; 9] =
    ["build", "coverage", "dist", "out", "vendor", ".cache", ".next", ".turbo", "node_modules"];

/// Why the host must not touch it. `base` is the commit that the run began with.
pub async fn obstacle(repository: &Repository, base: &str) -> Result<Option<&'static str>> {
    Ok(if repository.is_in_mid_operation().await? {
        Some("a merge, a rebase or the like is under way in the project's folder")
    } else if !repository.has_work_of(base).await {
        Some("the branch that is checked out now lacks the commit that the run began with")
    } else {
        None
    })
}

/// The repository as it was before the copy back.
pub struct Checkout {
    pub repository: Repository,
    head: String,
    pub set_aside: Option<SetAside>,
}

impl Checkout {
    /// `replaced` are the files that the host is about to overwrite or delete.
    pub async fn save(repository: Repository, replaced: &[PathBuf], lease: &str) -> Result<Self> {
        let reason = format!("Before the copy back from lease {lease}");
        let set_aside = repository.set_aside(replaced, &reason).await?;
        Ok(Self { head: repository.head().await?, repository, set_aside })
    }

    /// For after the copy back. Gives the files that can't be made as the agent has committed them.
    pub async fn put_right(&self) -> Result<Vec<PathBuf>> {
        // The host has moved the branch, and left these folders' files as they were.
        let clashing = self.repository.update_folders(&PASSED_OVER, &self.head).await?;
        if let Some(set_aside) = &self.set_aside {
            self.repository.stage_again(set_aside).await?;
        }
        Ok(clashing)
    }
}
