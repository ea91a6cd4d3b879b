//! Joining a sandbox's changes to what a repository has got meanwhile.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use host_runtime::Result;

use super::program::{local_failure, path_in, records, split};
use super::repository::Repository;

/// What git keeps beside `HEAD` while an operation waits for the user.
const OPERATIONS: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];
/// So many fit on a command line.
const PATHS_AT_ONCE: usize = 200;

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
        self.git(["rev-parse", "HEAD"]).text().await
    }

    /// Whether HEAD has that commit in its history, or has the very same files. `id` may be anything
    /// that a sandbox has said.
    pub async fn has_work_of(&self, id: &str) -> bool {
        let ancestry = self.git(["merge-base", "--is-ancestor", "--end-of-options", id, "HEAD"]);
        let files = self.git(["diff-tree", "--quiet", "-r", "--end-of-options", id, "HEAD", "--"]);
        ancestry.output().await.is_ok() || files.output().await.is_ok()
    }

    /// Whether HEAD has anything at `path`.
    pub async fn has_committed(&self, path: &Path) -> bool {
        let listing = self.git(["--literal-pathspecs", "ls-tree", "HEAD", "--"]).args([path]);
        listing.output().await.is_ok_and(|entries| !entries.is_empty())
    }

    /// Adds to the file `other` what the working file `path` has changed since the commit `base`.
    /// It fails, and leaves `other` as it was, if the two clash.
    pub async fn merge_into(&self, other: &Path, path: &Path, base: &str) -> Result<()> {
        let mut name = OsString::from(format!("{base}:"));
        name.push(path);
        let original = self.git(["cat-file", "--end-of-options", "blob"]).args([name]);
        let original = original.output().await?;
        let working = self.top().join(path);
        let ours = tokio::fs::read(&working).await.map_err(local_failure)?;
        let theirs = tokio::fs::read(other).await.map_err(local_failure)?;
        // Git may have checked the file out with other line ends than it stores.
        let is_converted = has_crlf(&ours) && !has_crlf(&original);
        let [original, theirs] =
            [original, theirs].map(|text| if is_converted { with_crlf(&text) } else { text });
        // Git would not merge a binary file even then.
        if ours == original {
            return Ok(());
        }
        let scratch = tempfile::tempdir().map_err(local_failure)?;
        let sides = [scratch.path().join("theirs"), scratch.path().join("original"), working];
        for (side, text) in sides.iter().zip([theirs, original]) {
            tokio::fs::write(side, text).await.map_err(local_failure)?;
        }
        let merged = self.git(["merge-file", "--stdout", "--"]).args(sides).output().await?;
        tokio::fs::write(other, merged).await.map_err(local_failure)
    }

    /// Gives the working files that are `wanted` the changes from the commit `before` to HEAD. It
    /// returns the files to which those don't apply, and leaves them as they are.
    pub async fn update_files(
        &self,
        before: &str,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let changed = self.paths_changed(before, "HEAD").await?;
        let changed = Vec::from_iter(changed.into_iter().filter(|path| wanted(path)));
        let mut clashing = Vec::new();
        for batch in changed.chunks(PATHS_AT_ONCE) {
            if self.apply_changes(before, batch).await.is_ok() {
                continue;
            }
            for path in batch.chunks(1) {
                if self.apply_changes(before, path).await.is_err() {
                    clashing.extend_from_slice(path);
                }
            }
        }
        Ok(clashing)
    }

    /// It changes all of these files, or none.
    async fn apply_changes(&self, before: &str, paths: &[PathBuf]) -> Result<()> {
        let changes = ["--literal-pathspecs", "diff-tree", "--patch", "--binary", before, "HEAD"];
        let patch = self.git(changes).args(["--"]).args(paths).output().await?;
        self.git(["apply", "--whitespace=nowarn"]).fed(&patch).await.map(drop)
    }

    pub(super) async fn paths_changed(&self, from: &str, to: &str) -> Result<BTreeSet<PathBuf>> {
        let names = self.git(["diff-tree", "-r", "-z", "--name-only", from, to, "--"]);
        Ok(records(&names.output().await?, 0).map(path_in).collect())
    }
}

fn has_crlf(text: &[u8]) -> bool {
    text.windows(2).any(|pair| pair == b"\r\n")
}

fn with_crlf(text: &[u8]) -> Vec<u8> {
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    let converted = lines.flat_map(|line| match line.strip_suffix(b"\n") {
        Some(content) if !content.ends_with(b"\r") => [content, b"\r\n"],
        _ => [line, b""],
    });
    converted.flatten().copied().collect()
}
