//! A folder whose entries are reached by their paths from it, without following links.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{self, AtFlags, CWD, FileType, Stat};
use rustix::io::Errno;

use super::listing::{FolderMode, PERMISSIONS, State, split, steps};
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder::{self, OWNER_ALL, file_type};
use crate::index::Index;
use crate::remove::remove;
use crate::trail::{as_bytes, as_path};

pub(crate) struct Tree {
    /// Absolute, and free of links.
    pub root: PathBuf,
    /// The links that are followed all the same.
    pub followed: BTreeSet<Vec<u8>>,
    /// The names that some new folders have while they are filled, by the paths that they will have.
    pub hidden_names: BTreeMap<Vec<u8>, String>,
    top: Rc<OwnedFd>,
    /// The folder that was last used, since paths mostly come in order.
    latest: Option<(Vec<u8>, Rc<OwnedFd>)>,
    pub index: Index,
}

pub(crate) fn is_folder(stat: &Stat) -> bool {
    file_type(stat) == FileType::Directory
}

impl Tree {
    pub fn open(root: &Path) -> Result<Self> {
        let failed = |cause| Error::file("open", root, cause);
        let root = root.canonicalize().map_err(failed)?;
        let top = Rc::new(folder::open(CWD, as_bytes(&root), false).map_err(failed)?);
        Ok(Self {
            root,
            followed: BTreeSet::new(),
            hidden_names: BTreeMap::new(),
            top,
            latest: None,
            index: Index::default(),
        })
    }

    /// Opens `root` with the hashes that earlier transfers found there.
    pub fn open_indexed(root: &Path) -> Result<Self> {
        let mut tree = Self::open(root)?;
        tree.index = Index::of(&tree.root);
        Ok(tree)
    }

    /// Opens `root`, after making it for its owner alone if it is missing.
    pub fn create(root: &Path) -> Result<Self> {
        folder::make_private(root)?;
        Self::open(root)
    }

    /// For messages, and for other programs.
    pub fn path(&self, path: &[u8]) -> PathBuf {
        if path.is_empty() { self.root.clone() } else { self.root.join(as_path(path)) }
    }

    /// Names `path` in the error of `result`.
    pub fn check<T>(
        &self,
        action: &str,
        path: &[u8],
        result: std::result::Result<T, impl Into<io::Error>>,
    ) -> Result<T> {
        result.map_err(|cause| Error::file(action, &self.path(path), cause))
    }

    /// The folder at `path`; none if it, or one on the way, is missing or is no folder.
    pub fn folder(&mut self, path: &[u8]) -> Result<Option<Rc<OwnedFd>>> {
        if let Some((_, open)) = self.latest.as_ref().filter(|(latest, _)| latest == path) {
            return Ok(Some(open.clone()));
        }
        let mut open = self.top.clone();
        for step in steps(path) {
            let opened = match self.followed.contains(step) {
                true => folder::open(open.as_fd(), split(step).1, true),
                false => folder::pass_through(open.as_fd(), self.folder_name(step)),
            };
            open = match opened {
                Err(cause) if is_absence(&cause) => return Ok(None),
                other => Rc::new(self.check("open", step, other)?),
            };
        }
        self.latest = Some((path.into(), open.clone()));
        Ok(Some(open))
    }

    fn folder_name<'a>(&'a self, path: &'a [u8]) -> &'a [u8] {
        self.hidden_names.get(path).map_or(split(path).1, String::as_bytes)
    }

    /// The folder that holds `path`, which must be there.
    pub fn holder(&mut self, path: &[u8]) -> Result<Rc<OwnedFd>> {
        let found = self.folder(split(path).0)?;
        self.check("reach", path, found.ok_or(Errno::NOTDIR))
    }

    /// The names in the folder at `path`, in order, with their types where those are known.
    pub fn names(&mut self, path: &[u8]) -> Result<Vec<(Vec<u8>, FileType)>> {
        let Some(open) = self.folder(path)? else { return Ok(Vec::new()) };
        match folder::open(open.as_fd(), b".", false).and_then(folder::list_typed) {
            Err(cause) if is_absence(&cause) => Ok(Vec::new()),
            other => self.check("read", path, other),
        }
    }

    pub fn stat(&mut self, path: &[u8]) -> Result<Option<Stat>> {
        let (above, name) = split(path);
        let Some(holder) = self.folder(above)? else { return Ok(None) };
        if self.followed.contains(path)
            && let Ok(behind) = fs::statat(&holder, name, AtFlags::empty())
        {
            return Ok(Some(behind));
        }
        self.check("read", path, folder::look(holder.as_fd(), name))
    }

    pub fn open_file(&mut self, path: &[u8]) -> Result<Option<(File, Stat)>> {
        let (above, name) = split(path);
        let Some(holder) = self.folder(above)? else { return Ok(None) };
        match folder::open_file(holder.as_fd(), name, self.followed.contains(path)) {
            Err(cause) if is_absence(&cause) => Ok(None),
            other => self.check("read", path, other).map(Some),
        }
    }

    /// The file at `path` as a basis for its next version, which can do without one.
    pub fn old_version(&mut self, path: &[u8]) -> Option<File> {
        Some(self.open_file(path).ok()??.0)
    }

    /// The state of what `stat` found at `path`.
    pub fn state_of(&mut self, path: &[u8], stat: &Stat) -> Result<State> {
        let mode = Meta::of(stat).mode & PERMISSIONS;
        let size = stat.st_size as u64;
        Ok(match file_type(stat) {
            FileType::Directory if self.is_closed(path)? => State::Unreadable,
            FileType::Directory => State::Folder(FolderMode(mode)),
            FileType::Symlink => {
                let text = folder::read_link(self.holder(path)?.as_fd(), split(path).1);
                State::Link(self.check("read", path, text)?)
            }
            FileType::RegularFile => {
                let mut index = std::mem::take(&mut self.index);
                let open = || self.open_file(path).ok().flatten().ok_or(ErrorKind::NotFound.into());
                let hash = index.hash(stat, open).unwrap_or(0);
                self.index = index;
                State::File { mode, size, hash }
            }
            _ => State::Other,
        })
    }

    pub fn state(&mut self, path: &[u8]) -> Result<Option<State>> {
        match self.stat(path) {
            Err(error) if error.is_denied() => Ok(Some(State::Unreadable)),
            found => found?.map(|stat| self.state_of(path, &stat)).transpose(),
        }
    }

    /// Whether the folder at `path` may not be listed, or not be entered.
    pub fn is_closed(&mut self, path: &[u8]) -> Result<bool> {
        let Some(holder) = self.folder(split(path).0)? else { return Ok(false) };
        let opened = folder::open(holder.as_fd(), &[split(path).1, b"/."].concat(), false);
        Ok(opened.is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied))
    }

    /// Makes one folder, which its owner can always write. Without a `mode`, the umask decides.
    pub fn make_folder(&mut self, path: &[u8], mode: Option<FolderMode>) -> Result<()> {
        let holder = self.holder(path)?;
        let name = self.folder_name(path);
        let bits = folder::mode(mode.map_or(PERMISSIONS, |mode| mode.0 | OWNER_ALL));
        self.check("make", path, fs::mkdirat(&holder, name, bits))?;
        if mode.is_some() {
            let made = self.check("open", path, folder::open(holder.as_fd(), name, false))?;
            self.check("set the mode of", path, fs::fchmod(made, bits))?;
        }
        Ok(())
    }

    /// The folder that holds `path`, after making whatever is missing of it.
    pub fn make_holder(&mut self, path: &[u8]) -> Result<Rc<OwnedFd>> {
        for step in steps(split(path).0) {
            if self.stat(step)?.is_none() {
                self.make_folder(step, None)?;
            }
        }
        self.holder(path)
    }

    /// Deletes the folder at `path`, if that is what is there and it is empty.
    pub fn remove_if_empty(&mut self, path: &[u8]) -> Result<()> {
        if let Some(holder) = self.folder(split(path).0)? {
            let _ = fs::unlinkat(&holder, split(path).1, AtFlags::REMOVEDIR);
        }
        Ok(())
    }

    /// Deletes `path` and all below it.
    pub fn remove_all(&mut self, path: &[u8]) -> Result<()> {
        let Some(holder) = self.folder(split(path).0)? else { return Ok(()) };
        self.check("delete", path, remove(holder.as_fd(), split(path).1))
    }
}

fn is_absence(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || Errno::from_io_error(cause) == Some(Errno::LOOP)
}
