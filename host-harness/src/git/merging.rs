//! Joining a sandbox's changes to what a repository has got meanwhile.

use std::ffi::OsString;
use std::path::Path;

use super::program::local_failure;
use super::repository::Repository;
use crate::error::Result;

impl Repository {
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
        let file = tempfile::NamedTempFile::new().map_err(local_failure)?;
        tokio::fs::write(&file, original.output().await?).await.map_err(local_failure)?;
        let sides = [other, file.path(), &self.top().join(path)].map(OsString::from);
        let merged = self.git(["merge-file", "--stdout", "--"]).args(sides).output().await?;
        tokio::fs::write(other, merged).await.map_err(local_failure)
    }

    /// Gives the working files under folders of these names the changes from the commit `before` to
    /// HEAD. It changes nothing if one of them does not apply.
    pub async fn update_folders(&self, names: &[&str], before: &str) -> Result<()> {
        let folders = names.iter().map(|name| format!(":(glob)**/{name}/**"));
        let changes = self.git(["diff-tree", "--patch", "--binary", before, "HEAD", "--"]);
        let patch = changes.args(folders).output().await?;
        if !patch.is_empty() {
            self.git(["apply", "--whitespace=nowarn"]).fed(&patch).await?;
        }
        Ok(())
    }
}
