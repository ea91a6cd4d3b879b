//! What changed in a workspace since its last sync, as git writes it.
//!
//! Both sides go into a scratch repository byte for byte, so that neither the user's config nor a
//! `.gitattributes` that a sandbox wrote can change or hide anything.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use host_runtime::Result;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::process::ChildStdin;

use super::program::{Scratch, checked, local_failure, printable, records};
use super::repository::Repository;
use crate::workspace::Workspace;

pub struct Patch(Scratch);

/// One path of a [`Patch`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangedFile {
    /// As git prints it: in quotes, with escapes, unless it is plain.
    pub path: String,
    /// Lines added and lines removed; none for a binary file.
    pub lines: Option<(u64, u64)>,
}

impl Patch {
    pub async fn of(workspace: &Workspace) -> Result<Self> {
        let copies = tempfile::Builder::new().prefix("host-harness-diff-").tempdir();
        let copies = copies.map_err(local_failure)?;
        workspace.changes(copies.path()).await?;
        Self::of_copies(copies.path(), workspace.folder().await?.as_deref()).await
    }

    /// From `copies/old` to `copies/new`. If the `synced` folder is below the top of a repository,
    /// paths start at that top, since `git apply` would otherwise skip them without a word.
    pub(crate) async fn of_copies(copies: &Path, synced: Option<&Path>) -> Result<Self> {
        let mut prefix = PathBuf::new();
        if let Some(folder) = synced
            && let Ok(repository) = Repository::around(folder).await
        {
            prefix.extend(folder.strip_prefix(repository.top()));
        }
        Self::between(&copies.join("old"), &copies.join("new"), &prefix).await
    }

    async fn between(old: &Path, new: &Path, prefix: &Path) -> Result<Self> {
        let scratch = Scratch::new("sha1").await?;
        let options = ["-c", "core.protectNTFS=false", "-c", "core.compression=1"];
        let mut child = scratch.git(options).args(["fast-import", "--quiet"]).spawn()?;
        let stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe);
        let feed = async {
            let mut stream = BufWriter::new(stdin?);
            import(&mut stream, "old", old, prefix).await?;
            import(&mut stream, "new", new, prefix).await?;
            stream.flush().await
        };
        let (output, fed) = tokio::join!(child.wait_with_output(), feed);
        match (fed, checked(output.map_err(local_failure)?)) {
            (Err(error), _) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(local_failure(error))
            }
            (_, imported) => imported.map(|_| Self(scratch)),
        }
    }

    /// What `git apply` takes.
    pub async fn text(&self) -> Result<Vec<u8>> {
        self.diff(&["--find-renames", "--patch", "--binary"]).await
    }

    /// A line for each file, and the totals.
    pub async fn stat(&self) -> Result<Vec<u8>> {
        self.diff(&["--find-renames", "--stat", "--summary"]).await
    }

    pub async fn files(&self) -> Result<Vec<ChangedFile>> {
        let listing = self.diff(&["--numstat"]).await?;
        let file = |line: &[u8]| {
            let mut fields = records(line, b'\t').map(printable);
            let mut count = || fields.next()?.parse().ok();
            let lines = count().zip(count());
            ChangedFile { path: fields.next().unwrap_or_default(), lines }
        };
        Ok(records(&listing, b'\n').map(file).collect())
    }

    async fn diff(&self, options: &[&str]) -> Result<Vec<u8>> {
        self.0.git(["diff-tree", "-r"]).args(options).args(["old", "new", "--"]).output().await
    }
}

/// Writes the commit of a branch that holds what `root` does. No link is followed.
async fn import(
    stream: &mut BufWriter<ChildStdin>,
    branch: &str,
    root: &Path,
    prefix: &Path,
) -> io::Result<()> {
    let commit = format!("commit refs/heads/{branch}\ncommitter host-harness <> 0 +0000\ndata 0\n");
    stream.write_all(commit.as_bytes()).await?;
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let metadata = entry.metadata()?;
            let header = |mode: &str, length: u64| {
                let name = prefix.join(&path);
                let name = name.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}"));
                format!("M {mode} inline \"{}\"\ndata {length}\n", name.collect::<String>())
            };
            if metadata.is_dir() {
                folders.push(path);
            } else if metadata.is_symlink() {
                let target = fs::read_link(entry.path())?.into_os_string();
                stream.write_all(header("120000", target.len() as u64).as_bytes()).await?;
                stream.write_all(target.as_bytes()).await?;
            } else {
                let bits = metadata.permissions().mode();
                if bits & 0o400 == 0 {
                    fs::set_permissions(entry.path(), Permissions::from_mode(bits | 0o400))?;
                }
                let mode = if bits & 0o100 == 0 { "100644" } else { "100755" };
                stream.write_all(header(mode, metadata.len()).as_bytes()).await?;
                tokio::io::copy(&mut tokio::fs::File::open(entry.path()).await?, stream).await?;
            }
        }
    }
    stream.write_all(b"\n").await
}
