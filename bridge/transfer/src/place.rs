//! Where a mapping lands. This is settled before anything is written, and the way there is then
//! walked without following links, so that nothing a transfer writes can redirect it.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, CWD};
use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::folder;
use crate::job::Direction;
use crate::mapping::{Kind, Mapping};
use crate::trail::{as_bytes, as_path};

pub(crate) struct Place {
    /// Absolute, and free of links, `.` and `..`.
    pub path: PathBuf,
}

impl Place {
    pub fn of(mapping: &Mapping, direction: Direction) -> Result<Self> {
        let target = &mapping.target;
        let kind = mapping.kind;
        let names_folder = [&b"/"[..], b"/."].iter().any(|end| as_bytes(target).ends_with(end));
        if kind == Kind::File && names_folder {
            return Err(Error::new(
                format_args!("the target {} names a folder, not a file", target.display()),
                "add the file's name to it",
            ));
        }
        let trusted = match direction {
            Direction::Pull => trusted_part(target, names_folder),
            Direction::Push if kind != Kind::File && target.is_dir() => target,
            Direction::Push => target.parent().unwrap_or(target),
        };
        let (mut path, existing) =
            resolve_existing(trusted).map_err(|cause| Error::file("reach", target, cause))?;
        let mut rest = target.components().skip(existing).peekable();
        while let Some(component) = rest.next() {
            match component {
                Component::ParentDir => drop(path.pop()),
                Component::Normal(name) => path.push(name),
                _ => {}
            }
            let is_passed = rest.peek().is_some() || names_folder || kind != Kind::File;
            if direction == Direction::Pull && is_passed && path.is_symlink() && path.is_dir() {
                return Err(Error::new(
                    format_args!("{} is a link, which a sandbox may have left", path.display()),
                    "if you trust it, give the path that it leads to; otherwise delete it",
                ));
            }
        }
        if let Some(name) = mapping.source_name()
            && kind == Kind::Any
            && (names_folder || path.is_dir())
        {
            path.push(name);
        }
        if kind == Kind::Directory && path.parent().is_none() {
            return Err(Error::new("refused to replace all of /", "choose a folder below it"));
        }
        Ok(Self { path })
    }

    pub fn name(&self) -> &[u8] {
        self.path.file_name().map_or(b".", |name| name.as_encoded_bytes())
    }

    /// Whether there is nothing here to compare with.
    pub fn is_vacant(&self) -> bool {
        match self.path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                self.path.read_dir().is_ok_and(|mut names| names.next().is_none())
            }
            found => found.is_err(),
        }
    }

    /// Opens the folder that holds the place; with `create`, makes whatever is missing of it.
    pub fn open_parent(&self, create: bool) -> Result<OwnedFd> {
        let mut reached = PathBuf::from("/");
        let mut parent = folder::pass_through(CWD, b"/")
            .map_err(|cause| Error::file("open", &reached, cause))?;
        for name in self.path.parent().into_iter().flatten().skip(1) {
            reached.push(name);
            let name = name.as_encoded_bytes();
            let opened = match folder::pass_through(parent.as_fd(), name) {
                Err(cause) if create && cause.kind() == ErrorKind::NotFound => {
                    match fs::mkdirat(&parent, name, folder::mode(0o777)) {
                        // Another transfer may be making the same parents.
                        Ok(()) | Err(Errno::EXIST) => folder::pass_through(parent.as_fd(), name),
                        Err(cause) => Err(cause.into()),
                    }
                }
                other => other,
            };
            parent = opened.map_err(|cause| Error::file("make the folder", &reached, cause))?;
        }
        Ok(parent)
    }
}

/// The start of a pull's target in which links are taken to be the host's own, as `/tmp` is on
/// macOS. Further down, an earlier pull may have left them.
fn trusted_part(target: &Path, names_folder: bool) -> &Path {
    let bytes = as_bytes(target);
    if target.is_relative() {
        Path::new("")
    } else if let Some(end) = bytes.windows(3).position(|window| window == b"/./") {
        as_path(&bytes[..=end])
    } else {
        match target.parent() {
            Some(parent) if parent.parent().is_none() && target.is_dir() => target,
            Some(parent) if !names_folder => parent,
            _ => target,
        }
    }
}

/// The real path of as much of `path` as exists, and how many components that is.
fn resolve_existing(path: &Path) -> io::Result<(PathBuf, usize)> {
    for start in path.ancestors().filter(|start| !start.as_os_str().is_empty()) {
        match start.canonicalize() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            real => return Ok((real?, start.components().count())),
        }
    }
    Ok((std::env::current_dir()?, 0))
}
