//! The runner's own folder among the sandbox's files, which a snapshot takes along.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

pub const NAME: &str = ".evermore-state";

/// Where the folder is, or is to be made. A `root` is the whole sandbox. In an image whose user
/// can't write to `/`, it goes in the next place that is not emptied when a sandbox starts.
pub fn find(root: Option<&Path>, home: &Path) -> PathBuf {
    if let Some(root) = root {
        return root.join(NAME);
    }
    let is_writable = |path: &Path| access(path, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    let places = [Path::new("/"), Path::new("/var/tmp"), home];
    let used = places.into_iter().find(|place| is_writable(&place.join(NAME)));
    used.or_else(|| places.into_iter().find(|place| is_writable(place))).unwrap_or(home).join(NAME)
}

/// Puts a file in that folder. No command sees half of a file, and every user can read it.
pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
    let path = folder.join(name);
    let draft = folder.join(format!("{name}.draft"));
    if !fs::read(&path).is_ok_and(|present| present == content.as_ref()) {
        fs::create_dir_all(folder)?;
        fs::write(&draft, content)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
        fs::rename(draft, &path)?;
    }
    Ok(path)
}
