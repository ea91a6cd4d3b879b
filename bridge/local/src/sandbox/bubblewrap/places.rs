//! Makes room for bubblewrap's mounts in a root that a sandbox has already written in.
//!
//! Bubblewrap follows a link on the way to a mount point while it can still see this machine's
//! files, and fails on a file where it needs a folder. Whatever is in its way is renamed.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, readlinkat, renameat, unlinkat};

use crate::sandbox::expiry::now_ms;
use crate::sandbox::tree::access::{despite_mode, find};

pub enum Place {
    Folder,
    File,
    Link(PathBuf),
}

impl Place {
    /// What one of bubblewrap's options makes, and where.
    pub fn of(option: &str, values: &[&Path]) -> Option<(PathBuf, Self)> {
        let place = match (option, values) {
            ("--symlink", [target, _]) => Self::Link(target.into()),
            ("--tmpfs" | "--proc" | "--dev", _) => Self::Folder,
            (_, [source, _]) if source.metadata().ok()?.is_dir() => Self::Folder,
            (_, [_, _]) => Self::File,
            _ => return None,
        };
        Some((values.last()?.into(), place))
    }
}

/// No sandbox may be running in `root`.
pub fn make_room(root: &Path, places: &[(PathBuf, Place)], runner: &Path) -> io::Result<()> {
    let_in(root)?;
    for (path, place) in places {
        clear_way(File::open(root)?, path, place)?;
    }
    let mut above_runner = runner.ancestors().skip(1).filter_map(|it| it.strip_prefix("/").ok());
    above_runner.try_for_each(|folder| let_in(&root.join(folder)))
}

fn let_in(folder: &Path) -> io::Result<()> {
    match folder.symlink_metadata().ok().filter(|it| it.is_dir()).map(|it| it.permissions().mode())
    {
        Some(mode) if mode & 0o700 != 0o700 => {
            fs::set_permissions(folder, Permissions::from_mode(mode | 0o700))
        }
        _ => Ok(()),
    }
}

fn clear_way(mut folder: File, path: &Path, place: &Place) -> io::Result<()> {
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        let Some(found) = find(&folder, name)? else { break };
        let kind = found.metadata()?.file_type();
        let fits = match if names.peek().is_some() { &Place::Folder } else { place } {
            Place::Folder => kind.is_dir(),
            Place::File => kind.is_file(),
            Place::Link(target) if leads_to(&found, target) => {
                // It is bubblewrap's own, but a release before 0.9 fails to make it again.
                return despite_mode(&folder, || unlinkat(&folder, name, AtFlags::empty()));
            }
            Place::Link(_) => false,
        };
        if !fits {
            return displace(&folder, name);
        }
        folder = found;
    }
    Ok(())
}

fn leads_to(link: &File, target: &Path) -> bool {
    let found = readlinkat(link, c"", Vec::new());
    found.is_ok_and(|it| it.as_bytes() == target.as_os_str().as_encoded_bytes())
}

fn displace(folder: &File, name: &OsStr) -> io::Result<()> {
    let mut aside = name.to_owned();
    aside.push(format!(".displaced-{}", now_ms()));
    despite_mode(folder, || renameat(folder, name, folder, &aside))
}
