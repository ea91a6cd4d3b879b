//! The room that a tree takes on its disk, while its sandbox may be changing it.

use std::collections::HashSet;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use rustix::fs::{AtFlags, Dir, FileType, statat};

use crate::disk::aside;
use crate::sandbox::tree::access;

const BLOCK_BYTES: u64 = 512;

/// Counts a file with several names once, follows no link, and stays on one file system.
pub async fn allocated_bytes(root: PathBuf) -> io::Result<u64> {
    // A keeper can't exit while the walk goes on, so that ends when this future is dropped.
    let waiter = Arc::new(());
    let walk = Walk { waiter: Arc::downgrade(&waiter), linked: HashSet::new(), bytes: 0 };
    aside(move || walk.through(File::open(root)?)).await
}

struct Walk {
    waiter: Weak<()>,
    /// The inodes with several names that have been counted.
    linked: HashSet<u64>,
    bytes: u64,
}

impl Walk {
    fn is_wanted(&self) -> bool {
        self.waiter.strong_count() > 0
    }

    fn through(mut self, root: File) -> io::Result<u64> {
        let device = root.metadata()?.dev();
        // A folder stays open only while some folder in it is still to be read.
        let mut pending = vec![(Rc::new(root), CString::from(c"."))];
        while let Some((parent, name)) = pending.pop().filter(|_| self.is_wanted()) {
            let Ok(Some(folder)) = access::open(&parent, name.as_c_str(), true) else { continue };
            let found = folder.metadata()?;
            if found.is_dir() && found.dev() == device {
                self.bytes += found.blocks() * BLOCK_BYTES;
                let inner = self.count_files(&folder)?;
                let folder = Rc::new(folder);
                pending.extend(inner.into_iter().map(|name| (folder.clone(), name)));
            }
        }
        Ok(self.bytes)
    }

    /// Returns the names of the folders in this one.
    fn count_files(&mut self, folder: &File) -> io::Result<Vec<CString>> {
        let mut folders = Vec::new();
        for entry in Dir::new(folder.try_clone()?)?.map_while(Result::ok) {
            let name = entry.file_name();
            if !self.is_wanted() {
                break;
            }
            if name == c"." || name == c".." {
                continue;
            }
            let look = || statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
            let Ok(found) = access::despite_mode(folder, look) else { continue };
            if FileType::from_raw_mode(found.st_mode) == FileType::Directory {
                folders.push(name.to_owned());
            } else if found.st_nlink < 2 || self.linked.insert(found.st_ino) {
                self.bytes += found.st_blocks as u64 * BLOCK_BYTES;
            }
        }
        Ok(folders)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn holes_and_links_take_no_room() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        fs::create_dir_all(root.join("a/b")).unwrap();
        let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
        fs::write(root.join("a/b/file"), &noise).unwrap();
        fs::write(folder.path().join("outside"), &noise).unwrap();
        fs::hard_link(root.join("a/b/file"), root.join("again")).unwrap();
        std::os::unix::fs::symlink(folder.path(), root.join("up")).unwrap();
        File::create(root.join("hole")).unwrap().set_len(1 << 30).unwrap();
        let bytes = allocated_bytes(root).await.unwrap();
        assert!((1 << 20..2 << 20).contains(&bytes), "{bytes}");
    }
}
