//! The paths in SFTP requests.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The library replaces the bytes of a name that are not UTF-8, so two names could become one.
pub fn checked(path: &str) -> io::Result<&Path> {
    if path.contains(char::REPLACEMENT_CHARACTER) && fs::symlink_metadata(path).is_err() {
        return Err(io::Error::other("the name is not UTF-8: copy it with rsync or tar"));
    }
    Ok(Path::new(if path.is_empty() { "." } else { path }))
}

/// The absolute path with no links. Its last part need not exist: `scp -r` asks before it makes it.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
            Ok(parent.canonicalize()?.join(name))
        }
        (resolved, _) => resolved,
    }
}
