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

use bridge_transfer::{Pulled, Selection, Undone};
use host_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::git::{self, Fetched, Patch, Repository, temporary_folder};
use crate::words::count;
use crate::workspace::{RECORDS, private_folder};

pub(crate) const VERSION: u32 = 1;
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
pub(crate) struct Summary {
    pub version: u32,
    pub saved_at: u64,
    /// The folder that was last synced.
    pub synced: Option<String>,
    pub files: usize,
    /// How many of those were there before, and are missing from `old`.
    pub without_base: usize,
    /// The repository of each bundle, from the workspace.
    pub repositories: Vec<String>,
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

    /// What a [`pull`](Self::pull) of everything would change.
    pub async fn diff(&self) -> Result<Patch> {
        self.diff_of(&Selection::all()).await
    }

    /// If the synced folder has gone, or there was none, the patch starts from the files as they were.
    pub async fn diff_of(&self, selection: &Selection) -> Result<Patch> {
        let synced = self.folder()?;
        if !synced.as_deref().is_some_and(Path::is_dir) {
            return Ok(Patch::of_copies(&self.path, synced.as_deref()).await?.within(selection));
        }
        let copies = temporary_folder()?;
        let forecast =
            self.as_workspace(|workspace| workspace.changes(copies.path(), selection))?;
        Patch::owning(copies, synced, forecast).await
    }

    /// The folder that was last synced to its sandbox, if any was.
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        self.as_workspace(|workspace| workspace.folder())
    }

    /// Takes `folder` for the one that was synced, which has been moved there.
    pub fn follow_folder(&self, folder: &Path) -> Result<()> {
        self.as_workspace(|workspace| workspace.follow_folder(folder))
    }

    /// Merges the files into `folder`, as a pull from the sandbox would have. It blocks meanwhile.
    pub fn pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        self.as_workspace(|workspace| workspace.pull(folder, selection))
    }

    /// What [`pull`](Self::pull) would do.
    pub fn plan_pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        self.as_workspace(|workspace| workspace.plan_pull(folder, selection))
    }

    /// Takes back the last pull into `folder`, which must have been of this work.
    pub fn undo_pull(&self, folder: &Path) -> Result<Undone> {
        self.as_workspace(|it| bridge_transfer::undo_pull(it.state, folder, Some(it.place)))
    }

    fn as_workspace<T>(
        &self,
        work: impl FnOnce(&bridge_transfer::Workspace) -> std::result::Result<T, bridge_transfer::Error>,
    ) -> Result<T> {
        let state = self.path.ancestors().nth(2).unwrap_or(&self.path).join(RECORDS);
        let synced = self.summary.synced.as_deref().map(Path::new);
        Ok(bridge_transfer::with_saved(&state, &self.path, synced, work)?)
    }

    /// Brings the commits to `refs/sandbox/NAME/` of `repository` and of its submodules.
    pub async fn fetch(&self, repository: Repository, name: &str) -> Result<Vec<Fetched>> {
        git::fetch_bundles(repository, name, self.bundles().collect()).await
    }

    pub fn delete(self) -> Result<()> {
        Ok(bridge_transfer::Workspace::forget(&self.path)?)
    }

    /// Moves the `draft` of what was saved from `lease` into the `state` folder, and onto the disk.
    pub(crate) fn keep(
        draft: TempDir,
        state: &Path,
        lease: String,
        summary: Summary,
    ) -> io::Result<Self> {
        fs::write(draft.path().join(SUMMARY), serde_json::to_vec(&summary)?)?;
        private_folder(&state.join(FOLDER))?;
        for number in 1.. {
            let path = state.join(FOLDER).join(format!("{lease}@{number}"));
            match fs::rename(draft.path(), &path) {
                Err(cause) if matches!(cause.kind(), AlreadyExists | DirectoryNotEmpty) => continue,
                renamed => renamed?,
            }
            flush(&path)?;
            return Ok(Self { lease, number, path, summary });
        }
        unreachable!("the numbers do not run out")
    }
}

pub(crate) fn bundle(folder: &Path, index: usize) -> PathBuf {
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
