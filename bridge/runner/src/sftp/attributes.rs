//! A file's attributes, as SFTP gives and sets them.

use std::fs::{self, DirEntry, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use russh_sftp::protocol::{File, FileAttributes};
use rustix::fs::{AtFlags, CWD, FileType, Timespec, Timestamps, utimensat};

pub fn of(metadata: &Metadata) -> FileAttributes {
    // The library would call a socket or a device a plain file.
    FileAttributes { permissions: Some(metadata.mode()), ..metadata.into() }
}

/// A directory's entry; none if it has just been deleted.
pub fn listed(entry: &DirEntry) -> Option<File> {
    let metadata = entry.metadata().ok()?;
    let mut file = File::new(entry.file_name().to_string_lossy(), of(&metadata));
    let kind = match FileType::from_raw_mode(metadata.mode()) {
        FileType::Directory => "d",
        FileType::Symlink => "l",
        FileType::Fifo => "p",
        FileType::Socket => "s",
        FileType::CharacterDevice => "c",
        FileType::BlockDevice => "b",
        FileType::RegularFile | FileType::Unknown => "-",
    };
    file.longname.replace_range(..1, kind);
    Some(file)
}

/// Sets all but the size, which takes an open file.
pub fn set(path: &Path, attributes: &FileAttributes) -> io::Result<()> {
    if attributes.uid.is_some() {
        chown(path, attributes.uid, attributes.gid)?;
    }
    if let Some(mode) = attributes.permissions {
        fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))?;
    }
    if let Some((accessed, modified)) = attributes.atime.zip(attributes.mtime) {
        let time = |seconds: u32| Timespec { tv_sec: seconds.into(), tv_nsec: 0 };
        let times = Timestamps { last_access: time(accessed), last_modification: time(modified) };
        utimensat(CWD, path, &times, AtFlags::empty())?;
    }
    Ok(())
}
