//! What a pull would change, or how two workspaces differ, as git writes it.
//!
//! Both sides go into a scratch repository byte for byte, so that neither the user's config nor a
//! `.gitattributes` that a sandbox wrote can change or hide anything.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bridge_transfer::{Pulled, Selection};
use host_runtime::Result;
use tempfile::TempDir;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::process::ChildStdin;

use super::program::{Scratch, checked, local_failure, printable, records};
use super::repository::Repository;
use crate::words::shown;
use crate::workspace::Workspace;

const SIDES: [&str; 2] = ["old", "new"];
/// Git would take long to count the lines of a larger file, and much memory.
const MOST_COUNTED_BYTES: u64 = 16 << 20;

pub struct Patch {
    /// The folder that has both sides.
    copies: PathBuf,
    _temporary: Option<TempDir>,
    /// Each file and link, as it is on each side.
    entries: BTreeMap<PathBuf, [Option<Metadata>; 2]>,
    /// What comes before each path.
    prefix: PathBuf,
    forecast: Pulled,
}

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
    /// What a pull of everything would change.
    pub async fn of(workspace: &Workspace) -> Result<Self> {
        Self::of_selection(workspace, &Selection::all()).await
    }

    pub async fn of_selection(workspace: &Workspace, selection: &Selection) -> Result<Self> {
        let copies = temporary_folder()?;
        let forecast = workspace.changes(copies.path(), selection).await?;
        Self::owning(copies, workspace.folder().await?, forecast).await
    }

    /// What would make the `old` workspace the same as the `new`.
    pub async fn between(old: &Workspace, new: &Workspace, selection: &Selection) -> Result<Self> {
        let copies = temporary_folder()?;
        let forecast = old.compare(new, copies.path(), selection).await?;
        Self::owning(copies, old.folder().await?, forecast).await
    }

    pub(crate) async fn owning(
        copies: TempDir,
        synced: Option<PathBuf>,
        mut forecast: Pulled,
    ) -> Result<Self> {
        // Nobody looks for one in a patch.
        forecast.git_left_out.clear();
        let patch = Self::of_copies(copies.path(), synced.as_deref()).await?;
        Ok(Self { _temporary: Some(copies), forecast, ..patch })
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
        let entries = entries(copies).map_err(local_failure)?;
        Ok(Self {
            copies: copies.into(),
            _temporary: None,
            entries,
            prefix,
            forecast: Pulled::default(),
        })
    }

    /// Leaves out every path that is not selected.
    pub(crate) fn within(mut self, selection: &Selection) -> Self {
        self.entries.retain(|path, _| selection.has(path));
        self
    }

    /// What the pull would say, with its clashes and what it leaves out.
    pub fn forecast(&self) -> &Pulled {
        &self.forecast
    }

    /// What `git apply` takes.
    pub async fn text(&self) -> Result<Vec<u8>> {
        self.diff(u64::MAX, &["--find-renames", "--patch", "--binary"]).await
    }

    /// A line for each file, and the totals. Large files come last, with only their sizes.
    pub async fn stat(&self) -> Result<Vec<u8>> {
        let mut text =
            self.diff(MOST_COUNTED_BYTES, &["--find-renames", "--stat", "--summary"]).await?;
        for (path, [old, new]) in self.large_files() {
            text.extend(format!(" {path} | Bin {old} -> {new} bytes\n").bytes());
        }
        Ok(text)
    }

    pub async fn files(&self) -> Result<Vec<ChangedFile>> {
        let listing = self.diff(MOST_COUNTED_BYTES, &["--numstat"]).await?;
        let file = |line: &[u8]| {
            let mut fields = records(line, b'\t').map(printable);
            let mut count = || fields.next()?.parse().ok();
            let lines = count().zip(count());
            ChangedFile { path: fields.next().unwrap_or_default(), lines }
        };
        let large = self.large_files().map(|(path, _)| ChangedFile { path, lines: None });
        Ok(records(&listing, b'\n').map(file).chain(large).collect())
    }

    fn large_files(&self) -> impl Iterator<Item = (String, [u64; 2])> {
        let large = self.entries.iter().filter(|(_, sides)| is_over(sides, MOST_COUNTED_BYTES));
        large.map(|(path, sides)| (shown(&self.prefix.join(path)), sizes(sides)))
    }

    /// Git's account of the files that have at most so many bytes.
    async fn diff(&self, most_bytes: u64, options: &[&str]) -> Result<Vec<u8>> {
        let scratch = Scratch::new("sha1").await?;
        let settings = ["-c", "core.protectNTFS=false", "-c", "core.compression=1"];
        let mut child = scratch.git(settings).args(["fast-import", "--quiet"]).spawn()?;
        let stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe);
        let feed = async {
            let mut stream = BufWriter::new(stdin?);
            self.import(&mut stream, 0, most_bytes).await?;
            self.import(&mut stream, 1, most_bytes).await?;
            stream.flush().await
        };
        let (output, fed) = tokio::join!(child.wait_with_output(), feed);
        match (fed, checked(output.map_err(local_failure)?)) {
            (Err(error), _) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(local_failure(error));
            }
            (_, imported) => imported?,
        };
        scratch.git(["diff-tree", "-r"]).args(options).args(SIDES).args(["--"]).output().await
    }

    /// Writes the commit of a branch that holds one side. No link is followed.
    async fn import(
        &self,
        stream: &mut BufWriter<ChildStdin>,
        side: usize,
        most_bytes: u64,
    ) -> io::Result<()> {
        let branch = SIDES[side];
        let commit =
            format!("commit refs/heads/{branch}\ncommitter host-harness <> 0 +0000\ndata 0\n");
        stream.write_all(commit.as_bytes()).await?;
        for (path, sides) in self.entries.iter().filter(|(_, sides)| !is_over(sides, most_bytes)) {
            let Some(metadata) = &sides[side] else { continue };
            let copy = self.copies.join(branch).join(path);
            let header = |mode: &str, length: u64| {
                let name = self.prefix.join(path);
                let name = name.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}"));
                format!("M {mode} inline \"{}\"\ndata {length}\n", name.collect::<String>())
            };
            if metadata.is_symlink() {
                let target = fs::read_link(copy)?.into_os_string();
                stream.write_all(header("120000", target.len() as u64).as_bytes()).await?;
                stream.write_all(target.as_bytes()).await?;
            } else {
                let bits = metadata.permissions().mode();
                if bits & 0o400 == 0 {
                    fs::set_permissions(&copy, Permissions::from_mode(bits | 0o400))?;
                }
                let mode = if bits & 0o100 == 0 { "100644" } else { "100755" };
                stream.write_all(header(mode, metadata.len()).as_bytes()).await?;
                tokio::io::copy(&mut tokio::fs::File::open(copy).await?, stream).await?;
            }
        }
        stream.write_all(b"\n").await
    }
}

pub(crate) fn temporary_folder() -> Result<TempDir> {
    tempfile::Builder::new().prefix("host-harness-diff-").tempdir().map_err(local_failure)
}

fn sizes(sides: &[Option<Metadata>; 2]) -> [u64; 2] {
    sides.each_ref().map(|side| side.as_ref().map_or(0, Metadata::len))
}

fn is_over(sides: &[Option<Metadata>; 2], bytes: u64) -> bool {
    sizes(sides).iter().any(|size| *size > bytes)
}

fn entries(copies: &Path) -> io::Result<BTreeMap<PathBuf, [Option<Metadata>; 2]>> {
    let mut entries = BTreeMap::<_, [_; 2]>::new();
    let mut folders = vec![(0, PathBuf::new()), (1, PathBuf::new())];
    while let Some((side, folder)) = folders.pop() {
        for entry in fs::read_dir(copies.join(SIDES[side]).join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            match entry.metadata()? {
                metadata if metadata.is_dir() => folders.push((side, path)),
                metadata => entries.entry(path).or_default()[side] = Some(metadata),
            }
        }
    }
    Ok(entries)
}
