//! Work that was saved as its sandbox ended, in `saved/LEASE@N` in the state folder.
//!
//! There `new` has the changed files, `old` has them as they were, `N.bundle` has the commits of a
//! repository, and `saved.json` has the rest. Nothing is ever overwritten, or deleted unasked.

use std::fs;
use std::io::{
    self,
    ErrorKind::{AlreadyExists, DirectoryNotEmpty},
};
use std::path::{Path, PathBuf};

use bridge_transfer::Rescued;
use host_runtime::{Environment, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::git::{self, Fetched, Patch, Repository};
use crate::words::{count, now_ms};
use crate::workspace::{Workspace, private_folder, state_folder};

const VERSION: u32 = 1;
const FOLDER: &str = "saved";
const SUMMARY: &str = "saved.json";

/// The files and commits of which a sandbox had the only copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedWork {
    pub lease: String,
    /// 1 for the first that was saved from a lease of this id.
    pub number: u32,
    /// The folder on this machine that holds it.
    pub path: PathBuf,
    summary: Summary,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    version: u32,
    saved_at: u64,
    /// The folder that was last synced.
    synced: Option<String>,
    files: usize,
    /// How many of those were there before, and are missing from `old`.
    without_base: usize,
    /// The repository of each bundle, from the workspace.
    repositories: Vec<String>,
}

impl SavedWork {
    /// All that a state folder has, oldest first.
    pub fn all(state: &Path) -> Result<Vec<Self>> {
        let entries = fs::read_dir(state.join(FOLDER)).into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| Self::read(entry.path()).transpose());
        let mut all = all.collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|saved| (saved.saved_at(), saved.number));
        Ok(all)
    }

    /// Those that `typed` names, oldest first. It is a [`name`](Self::name), a lease's id, or the
    /// start of exactly one generated id.
    pub fn named(state: &Path, typed: &str) -> Result<Vec<Self>> {
        let (exact, mut others): (Vec<_>, Vec<_>) =
            Self::all(state)?.into_iter().partition(|it| it.lease == typed || it.name() == typed);
        others.retain(|saved| typed.starts_with("pc-") && saved.lease.starts_with(typed));
        let is_one_lease = others.iter().all(|saved| saved.lease == others[0].lease);
        Ok(if exact.is_empty() && is_one_lease { others } else { exact })
    }

    /// None for what is no saved work.
    fn read(path: PathBuf) -> Result<Option<Self>> {
        let name = path.file_name().and_then(|name| name.to_str()?.split_once('@'));
        let name = name.and_then(|(lease, number)| Some((lease.to_owned(), number.parse().ok()?)));
        let text = fs::read(path.join(SUMMARY)).ok();
        let summary = text.and_then(|text| serde_json::from_slice::<Summary>(&text).ok());
        let Some(((lease, number), summary)) = name.zip(summary) else { return Ok(None) };
        if summary.version > VERSION {
            let message =
                format!("{} was written by a later version of host-harness", path.display());
            return Err(Error::refusal(message, "use that version"));
        }
        Ok(Some(Self { lease, number, path, summary }))
    }

    /// `LEASE@N`, which no other saved work has.
    pub fn name(&self) -> String {
        format!("{}@{}", self.lease, self.number)
    }

    pub fn saved_at(&self) -> u64 {
        self.summary.saved_at
    }

    /// How many files were added, changed or deleted.
    pub fn files(&self) -> usize {
        self.summary.files
    }

    /// How many of them the diff shows as new, since what they were before is not known.
    pub fn files_without_base(&self) -> usize {
        self.summary.without_base
    }

    /// Each repository that has commits, from the workspace, and the bundle that holds them.
    pub fn bundles(&self) -> impl Iterator<Item = (&Path, PathBuf)> {
        let repositories = self.summary.repositories.iter().enumerate();
        repositories.map(|(index, folder)| (Path::new(folder), bundle(&self.path, index)))
    }

    /// The commands that bring it back, as a clause for a person.
    pub fn how_to_get(&self) -> String {
        let name = self.name();
        let files = count(self.files(), "changed file");
        let diff = (self.files() > 0).then(|| format!("`host-harness diff {name}` shows {files}"));
        let fetch = self
            .bundles()
            .next()
            .map(|_| format!("`host-harness fetch {name}` brings the commits"));
        Vec::from_iter(diff.into_iter().chain(fetch)).join(", and ")
    }

    pub async fn diff(&self) -> Result<Patch> {
        Patch::of_copies(&self.path, self.summary.synced.as_deref().map(Path::new)).await
    }

    /// Brings the commits to `refs/sandbox/NAME/` of `repository` and of its submodules.
    pub async fn fetch(&self, repository: Repository, name: &str) -> Result<Vec<Fetched>> {
        git::fetch_bundles(repository, name, self.bundles().collect()).await
    }

    pub fn delete(self) -> Result<()> {
        Ok(bridge_transfer::Workspace::forget(&self.path)?)
    }
}

/// Work that is being saved. It is deleted unless it is kept.
pub(crate) struct Draft {
    folder: TempDir,
    all: PathBuf,
    lease: String,
    synced: Option<PathBuf>,
    pub rescued: Rescued,
    pub repositories: Vec<PathBuf>,
}

impl Draft {
    pub async fn begin(
        environment: &Environment,
        lease: &str,
        workspace: &Workspace,
    ) -> Result<Self> {
        Ok(Self {
            folder: workspace.scratch().map_err(not_written)?,
            all: state_folder(environment)?.join(FOLDER),
            lease: lease.into(),
            synced: workspace.folder().await?,
            rescued: Rescued::default(),
            repositories: Vec::new(),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where the commits go of the next repository to be added.
    pub fn next_bundle(&self) -> PathBuf {
        bundle(self.path(), self.repositories.len())
    }

    /// Returns once it is on the disk. None if it is empty.
    pub async fn keep(self) -> Result<Option<SavedWork>> {
        if self.rescued.files == 0 && self.repositories.is_empty() {
            return Ok(None);
        }
        let kept = tokio::task::spawn_blocking(|| self.move_into_place()).await;
        kept.unwrap_or_else(|cause| Err(cause.into())).map(Some).map_err(not_written)
    }

    fn move_into_place(self) -> io::Result<SavedWork> {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let summary = Summary {
            version: VERSION,
            saved_at: now_ms(),
            synced: self.synced.as_ref().map(text),
            files: self.rescued.files,
            without_base: self.rescued.without_base,
            repositories: self.repositories.iter().map(text).collect(),
        };
        fs::write(self.path().join(SUMMARY), serde_json::to_vec(&summary)?)?;
        private_folder(&self.all)?;
        for number in 1.. {
            let path = self.all.join(format!("{}@{number}", self.lease));
            match fs::rename(self.path(), &path) {
                Err(cause) if matches!(cause.kind(), AlreadyExists | DirectoryNotEmpty) => continue,
                renamed => renamed?,
            }
            flush(&path)?;
            return Ok(SavedWork { lease: self.lease, number, path, summary });
        }
        unreachable!("the numbers do not run out")
    }
}

fn bundle(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("{index}.bundle"))
}

#[cfg(target_os = "linux")]
fn flush(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fs::File::open(folder)?)?)
}

#[cfg(not(target_os = "linux"))]
fn flush(_: &Path) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}

fn not_written(cause: io::Error) -> Error {
    Error::new(
        ErrorKind::Other,
        "transfer_failed",
        format!("the state folder can't be written: {cause}"),
    )
}
