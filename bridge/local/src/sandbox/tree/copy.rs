//! Copies a tree on every core, by descriptors, so that it is safe even if something changes the tree.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use bridge_runner::lock;
use bridge_transfer::{copy_sparse, list_typed, remove_tree};
use rayon::Scope;
use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::{access, file};

/// How many files one task copies.
const BATCH: usize = 64;
/// Holds a link to each file that has several, so that the others can be made at any depth.
const LINKS: &str = "links";

/// Copies `name` in `from` to the same name in `to`, an empty folder that nothing else writes in.
/// Sockets and devices are left out. It returns the size of the files.
pub fn copy_tree(from: &File, name: &str, to: &Path, given_up: &AtomicBool) -> io::Result<u64> {
    fs::create_dir(to.join(LINKS))?;
    let copier = Copier {
        given_up,
        failure: OnceLock::new(),
        bytes: AtomicU64::new(0),
        links: File::open(to.join(LINKS))?,
        linked: Mutex::default(),
    };
    let top = Folder { from: from.try_clone()?, to: File::open(to)?, found: to.metadata()? };
    rayon::scope(|scope| copier.entry(scope, &top, name.as_bytes(), FileType::Directory))?;
    if let Some(error) = copier.failure.into_inner() {
        return Err(error);
    }
    remove_tree(&to.join(LINKS))?;
    Ok(copier.bytes.into_inner())
}

/// A folder and its copy. Each task that has an entry of it to make shares it, and no other does,
/// so a deep tree keeps few open.
struct Folder {
    from: File,
    to: File,
    found: Metadata,
}

/// Device and inode, and then size and time, since a new file may get a deleted one's inode.
type Identity = (u64, u64, u64, i64, i64);

struct Copier<'a> {
    given_up: &'a AtomicBool,
    failure: OnceLock<io::Error>,
    bytes: AtomicU64,
    links: File,
    /// The name in `links` of each file that is there.
    linked: Mutex<HashMap<Identity, String>>,
}

impl Copier<'_> {
    fn go_on(&self) -> io::Result<()> {
        if self.given_up.load(Relaxed) || self.failure.get().is_some() {
            return Err(io::Error::other("the copy was given up"));
        }
        Ok(())
    }

    fn entry<'s>(
        &'s self,
        scope: &Scope<'s>,
        folder: &Folder,
        name: &[u8],
        listed: FileType,
    ) -> io::Result<()> {
        self.go_on()?;
        let is_plain = matches!(listed, FileType::RegularFile | FileType::Directory);
        let Some(from) = access::open(&folder.from, name, is_plain)? else { return Ok(()) };
        let found = access::metadata(&from)?;
        let to = &folder.to;
        let set_times =
            || sys::utimensat(to, name, &file::times(&found), AtFlags::SYMLINK_NOFOLLOW);
        match FileType::from_raw_mode(found.mode()) {
            FileType::Directory => {
                sys::mkdirat(to, name, Mode::RWXU)?;
                let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
                let to = sys::openat(to, name, flags, Mode::empty())?.into();
                self.fill(scope, Folder { from, to, found })?;
            }
            FileType::RegularFile => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let create = || sys::openat(to, name, flags, Mode::RUSR | Mode::WUSR);
                if let Some(copy) = self.make_or_link(to, name, &found, create)?.map(File::from) {
                    let bytes = copy_sparse(&from, &copy, &found, || self.go_on())?;
                    self.bytes.fetch_add(bytes, Relaxed);
                    file::finish(&from, &copy, &found)?;
                }
            }
            FileType::Symlink => {
                let target = sys::readlinkat(&from, c"", Vec::new())?;
                self.make_or_link(to, name, &found, || sys::symlinkat(&target, to, name))?;
                set_times()?;
            }
            FileType::Fifo => {
                self.make_or_link(to, name, &found, || sys::mkfifoat(to, name, Mode::empty()))?;
                sys::chmodat(to, name, Mode::from_raw_mode(found.mode()), AtFlags::empty())?;
                set_times()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives None if another name of the same file has been copied, to which this is now a link.
    fn make_or_link<T>(
        &self,
        to: &File,
        name: &[u8],
        found: &Metadata,
        make: impl FnOnce() -> Result<T, Errno>,
    ) -> Result<Option<T>, Errno> {
        if found.nlink() < 2 {
            return make().map(Some);
        }
        let identity = (found.dev(), found.ino(), found.len(), found.mtime(), found.mtime_nsec());
        let mut linked = lock(&self.linked);
        if let Some(first) = linked.get(&identity) {
            return sys::linkat(&self.links, first, to, name, AtFlags::empty()).map(|()| None);
        }
        let made = make()?;
        let number = linked.len().to_string();
        sys::linkat(to, name, &self.links, &number, AtFlags::empty())?;
        linked.insert(identity, number);
        Ok(Some(made))
    }

    /// Leaves a folder's entries to other tasks, of which the last finishes it.
    fn fill<'s>(&'s self, scope: &Scope<'s>, folder: Folder) -> io::Result<()> {
        let entries = list_typed(folder.from.try_clone()?.into())?;
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(_, kind)| *kind == FileType::Directory);
        let folder = Arc::new(folder);
        for batch in folders.chunks(1).chain(files.chunks(BATCH)).map(<[_]>::to_vec) {
            let folder = folder.clone();
            scope.spawn(move |scope| {
                let copied = batch
                    .iter()
                    .try_for_each(|(name, kind)| self.entry(scope, &folder, name, *kind));
                if let Err(error) = copied.and_then(|()| leave(folder)) {
                    let _ = self.failure.set(error);
                }
            });
        }
        leave(folder)
    }
}

fn leave(folder: Arc<Folder>) -> io::Result<()> {
    Arc::into_inner(folder).map_or(Ok(()), |last| file::finish(&last.from, &last.to, &last.found))
}
