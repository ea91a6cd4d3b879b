//! Saving uncommitted work that is about to be overwritten, in a commit of the same shape as a stash.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use host_runtime::Result;

use super::program::{local_failure, path_in, records};
use super::repository::Repository;

/// It names the latest such commit, and its reflog the earlier ones.
const REF: &str = "refs/before-copy-back";
const IDENTITY: [&str; 4] =
    ["-c", "user.name=host-harness", "-c", "user.email=host-harness@localhost"];
/// Any `git status`, of the host's or an editor's, locks the index, and git does not wait for that.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_PAUSE: Duration = Duration::from_millis(50);

pub struct SetAside {
    /// Its first parent is what was checked out, and its second has what was staged.
    pub commit: String,
    /// The working files in it that differ from the first parent's.
    pub files: Vec<PathBuf>,
}

impl Repository {
    /// Saves the index and these files of `folder`, and changes neither. None if all that is committed.
    pub async fn set_aside(
        &self,
        folder: &Path,
        files: &[PathBuf],
        reason: &str,
    ) -> Result<Option<SetAside>> {
        let scratch = tempfile::tempdir().map_err(local_failure)?;
        let index = scratch.path().join("index");
        let fresh = scratch.path().join("fresh");
        let from_top =
            |file: &PathBuf| folder.strip_prefix(self.top()).unwrap_or(folder).join(file);
        let on = |index: &Path, arguments: &[&str]| {
            self.git(["-c", "core.safecrlf=false"]).args(arguments).env("GIT_INDEX_FILE", index)
        };
        tokio::fs::copy(self.path_of("index").await?, &index).await.map_err(local_failure)?;
        let staged = on(&index, &["write-tree"]).text().await?;
        // A new index has no mark that would make git pass over a file.
        on(&fresh, &["read-tree", &staged]).output().await?;
        let names = files.iter().map(|it| [from_top(it).as_os_str().as_bytes(), b"\0"].concat());
        let add = on(&fresh, &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        add.fed(&Vec::from_iter(names).concat()).await?;
        let working = on(&fresh, &["write-tree"]).text().await?;

        let uncommitted = self.paths_changed("HEAD", &working).await?;
        let files =
            Vec::from_iter(files.iter().filter(|it| uncommitted.contains(&from_top(it))).cloned());
        if files.is_empty() && self.paths_changed("HEAD", &staged).await?.is_empty() {
            return Ok(None);
        }
        let commit = |tree: &str| {
            let commit = ["commit-tree", "--no-gpg-sign", "-m", reason, tree, "-p", "HEAD"];
            self.git(IDENTITY).args(commit)
        };
        let staged = commit(&staged).text().await?;
        let commit = commit(&working).args(["-p", &staged]).text().await?;
        let keep = ["update-ref", "--create-reflog", "-m", reason, REF, &commit];
        self.git(IDENTITY).args(keep).output().await?;
        Ok(Some(SetAside { commit, files }))
    }

    /// Stages again what was staged then, except for the files that have been committed since.
    pub async fn stage_again(&self, SetAside { commit, .. }: &SetAside) -> Result<()> {
        let head = format!("{commit}^1");
        let staged = format!("{commit}^2");
        let committed = self.paths_changed(&head, "HEAD").await?;
        let changes = self.git(["diff-tree", "-r", "-z", &head, &staged]).output().await?;
        let mut entries = Vec::new();
        for [change, path] in Vec::from_iter(records(&changes, 0)).as_chunks().0 {
            if let [_, mode, _, id, _] = Vec::from_iter(records(change, b' '))[..]
                && !committed.contains(&path_in(path))
            {
                entries.extend([mode, b" ", id, b"\t", path, b"\0"].concat());
            }
        }
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match self.git(["update-index", "-z", "--index-info"]).fed(&entries).await {
                Err(error) if error.message.contains("index.lock") && Instant::now() < deadline => {
                    tokio::time::sleep(LOCK_PAUSE).await
                }
                staged => return staged.map(drop),
            }
        }
    }
}
