//! A repository of the user's, with a working tree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use host_runtime::Result;

use super::program::{Git, git_failure, local_failure, path_in, records, split};

#[derive(Clone)]
pub struct Repository {
    top: PathBuf,
    /// From the top of the outermost repository, which stands for the workspace.
    pub(super) place: PathBuf,
    /// Where a sandbox keeps its objects, from the workspace.
    pub(super) store: PathBuf,
}

impl Repository {
    /// The repository that `folder` is in. If git refuses it, the error has git's words.
    pub async fn around(folder: &Path) -> Result<Self> {
        let top = Git::in_folder(folder).args(["rev-parse", "--show-toplevel"]).line().await?;
        let top = Path::new(OsStr::from_bytes(&top)).canonicalize().map_err(local_failure)?;
        Ok(Self { top, place: PathBuf::new(), store: ".git".into() })
    }

    /// The top of its working tree.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Whether a tracked file has changes that are not committed.
    pub async fn is_dirty(&self) -> Result<bool> {
        let status = self.git(["status", "--porcelain", "--untracked-files=no"]);
        Ok(!status.output().await?.is_empty())
    }

    /// Git, which here asks no remote for what a partial clone lacks.
    pub(super) fn git(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Git {
        let git = Git::in_folder(&self.top).env("GIT_NO_LAZY_FETCH", "1");
        git.env("GIT_NO_REPLACE_OBJECTS", "1").args(arguments)
    }

    /// Whether some ref has this commit in its history. A sandbox may have named it.
    pub(super) async fn holds(&self, commit: &str) -> bool {
        let refs = self.git(["for-each-ref", "--count=1", &format!("--contains={commit}")]);
        is_an_id(commit) && refs.output().await.is_ok_and(|refs| !refs.is_empty())
    }

    /// The same for the history of HEAD.
    pub(super) async fn has_merged(&self, commit: &str) -> bool {
        let asking = self.git(["merge-base", "--is-ancestor", commit, "HEAD"]);
        is_an_id(commit) && asking.output().await.is_ok()
    }

    /// The untracked files here that the commit has too, and over which git would refuse to merge it.
    pub async fn in_the_way_of(&self, commit: &str) -> Result<Vec<PathBuf>> {
        let untracked =
            self.git(["ls-files", "-z", "--others", "--exclude-standard"]).output().await?;
        let theirs = self.git(["ls-tree", "-r", "-z", "--name-only", commit]).output().await?;
        let theirs = BTreeSet::from_iter(records(&theirs, 0));
        Ok(records(&untracked, 0).filter(|path| theirs.contains(path)).map(path_in).collect())
    }

    /// The files that git would list and that match these pathspecs, from the top.
    pub async fn files_like(&self, pathspecs: &[String]) -> Result<Vec<PathBuf>> {
        let listing =
            self.git(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]);
        Ok(records(&listing.args(pathspecs).output().await?, 0).map(path_in).collect())
    }

    /// The id that a ref holds, if it exists.
    pub(super) async fn resolve(&self, name: &[u8]) -> Result<Option<String>> {
        let git = self.git(["rev-parse", "--quiet", "--verify"]).args([OsStr::from_bytes(name)]);
        Ok(git.optional().await?.map(|id| String::from_utf8_lossy(&id).into()))
    }

    /// Where git keeps `name`, which for a linked worktree may be in the main repository.
    pub(super) async fn path_of(&self, name: &str) -> Result<PathBuf> {
        let path = self.git(["rev-parse", "--git-path", name]).line().await?;
        Ok(self.top.join(OsStr::from_bytes(&path)))
    }

    /// The content of one of git's own files; empty if there is none.
    pub(super) async fn read(&self, name: &str) -> Result<Vec<u8>> {
        read_if_there(&self.path_of(name).await?)
    }

    /// Itself and each submodule that is checked out, at any depth, parents first.
    pub(super) async fn with_submodules(self) -> Result<Vec<Self>> {
        let mut found = vec![self];
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let submodules = parent.submodules().await?;
            found.extend(submodules);
            next += 1;
        }
        Ok(found)
    }

    async fn submodules(&self) -> Result<Vec<Self>> {
        let index = self.git(["ls-files", "--stage", "-z"]).output().await?;
        let links = records(&index, 0).filter(|entry| entry.starts_with(b"160000 "));
        let mut paths: Vec<_> =
            links.map(|entry| Path::new(OsStr::from_bytes(split(entry, b'\t').1))).collect();
        paths.dedup();
        let mut found = Vec::new();
        for path in paths {
            let top = self.top.join(path);
            // Through a link, the top is elsewhere, and that repository is not ours to send.
            if top.join(".git").exists() && Self::around(&top).await?.top == top {
                let store = self.store.join("modules").join(path);
                found.push(Self { top, place: self.place.join(path), store });
            }
        }
        Ok(found)
    }
}

fn is_an_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn read_if_there(path: &Path) -> Result<Vec<u8>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match std::fs::read(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        read => {
            read.map_err(|error| git_failure(format!("{} can't be read: {error}", path.display())))
        }
    }
}
