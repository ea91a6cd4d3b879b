//! Joining a sandbox's changes to what a repository has got meanwhile.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::program::{local_failure, path_in, records, split};
use super::repository::Repository;
use crate::error::Result;

/// What git keeps beside `HEAD` while an operation waits for the user.
const OPERATIONS: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

impl Repository {
    /// Whether a merge, a rebase or the like waits for the user, or a conflict does.
    pub async fn is_in_mid_operation(&self) -> Result<bool> {
        let head = self.path_of("HEAD").await?;
        let conflicts = self.git(["ls-files", "--unmerged"]).output().await?;
        Ok(!conflicts.is_empty() || OPERATIONS.iter().any(|it| head.with_file_name(it).exists()))
    }

    /// The tracked files that are marked `skip-worktree` or `assume-unchanged`.
    pub async fn hidden_files(&self) -> Result<HashSet<PathBuf>> {
        let listing = self.git(["ls-files", "-v", "-z"]).output().await?;
        let entries = records(&listing, 0).map(|entry| split(entry, b' '));
        Ok(entries.filter(|(mark, _)| *mark != b"H").map(|(_, path)| path_in(path)).collect())
    }

    /// The id of the commit that is checked out.
    pub async fn head(&self) -> Result<String> {
        let id = self.git(["rev-parse", "HEAD"]).line().await?;
        Ok(String::from_utf8_lossy(&id).into())
    }

    /// Whether HEAD has that commit in its history, or has the very same files. `id` may be anything
    /// that a sandbox has said.
    pub async fn has_work_of(&self, id: &str) -> bool {
        let ancestry = self.git(["merge-base", "--is-ancestor", "--end-of-options", id, "HEAD"]);
        let files = self.git(["diff-tree", "--quiet", "-r", "--end-of-options", id, "HEAD", "--"]);
        ancestry.output().await.is_ok() || files.output().await.is_ok()
    }

    /// Adds to the file `other` what the working file `path` has changed since the commit `base`.
    /// It fails, and leaves `other` as it was, if the two clash.
    pub async fn merge_into(&self, other: &Path, path: &Path, base: &str) -> Result<()> {
        let mut name = OsString::from(format!("{base}:"));
        name.push(path);
        let original = self.git(["cat-file", "--end-of-options", "blob"]).args([name]);
        let original = original.output().await?;
        // Git would not merge a binary file even then.
        if tokio::fs::read(self.top().join(path)).await.is_ok_and(|now| now == original) {
            return Ok(());
        }
        let file = tempfile::NamedTempFile::new().map_err(local_failure)?;
        tokio::fs::write(&file, original).await.map_err(local_failure)?;
        let sides = [other, file.path(), &self.top().join(path)].map(OsString::from);
        let merged = self.git(["merge-file", "--stdout", "--"]).args(sides).output().await?;
        tokio::fs::write(other, merged).await.map_err(local_failure)
    }

    /// Gives the working files under folders of these names the changes from the commit `before` to
    /// HEAD. It returns the files to which those don't apply, and leaves them as they are.
    pub async fn update_folders(&self, names: &[&str], before: &str) -> Result<Vec<PathBuf>> {
        let folders =
            Vec::from_iter(names.iter().map(|name| format!(":(glob)**/{name}/**").into()));
        let mut clashing = Vec::new();
        if self.apply_changes(before, &folders).await.is_err() {
            let changed = self.git(["diff-tree", "-r", "-z", "--name-only", before, "HEAD", "--"]);
            for path in records(&changed.args(folders).output().await?, 0).map(path_in) {
                let mut pattern = OsString::from(":(literal)");
                pattern.push(&path);
                if self.apply_changes(before, &[pattern]).await.is_err() {
                    clashing.push(path);
                }
            }
        }
        Ok(clashing)
    }

    /// It changes all the files that match, or none.
    async fn apply_changes(&self, before: &str, patterns: &[OsString]) -> Result<()> {
        let changes = self.git(["diff-tree", "--patch", "--binary", before, "HEAD", "--"]);
        let patch = changes.args(patterns).output().await?;
        if !patch.is_empty() {
            self.git(["apply", "--whitespace=nowarn"]).fed(&patch).await?;
        }
        Ok(())
    }
}
