//! Puts files and links in place, each whole or not at all.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{self, AtFlags};

use super::unpacker::{Intake, Level, Route, Unpacker, set_meta};
use crate::content::{Arrival, Received, receive_content};
use crate::draft::Draft;
use crate::entry::{Meta, inode};
use crate::error::{Error, Result};
use crate::folder;
use crate::index::Index;
use crate::remove::remove;
use crate::trail::MAX_PATH;

impl Unpacker<'_, '_, '_> {
    pub(super) fn file(&mut self, level: &Level, name: &[u8]) -> Result<()> {
        let meta = self.read_meta()?;
        let (before, hash) = self.put(level, name, |this, draft| {
            let arrival = Arrival {
                draft: (level.folder, draft),
                path: this.trail.relative(),
                shown: &this.trail.path(),
                bases: &this.difference.bases,
                old: &mut || Some(folder::open_file(level.folder, name, false).ok()?.0),
            };
            let Intake { input, bytes, meter, .. } = this.intake;
            let Received { file, hash, .. } =
                receive_content(input, arrival, bytes, &mut |count| meter.add_bytes(count))?;
            this.trail.check("set the mode and time of", set_meta(&file, meta))?;
            Ok((Index::before_landing(&file), hash))
        })?;
        let landed = if level.is_hidden { before } else { self.existing(level, name)? };
        if let Some((before, landed)) = before.zip(landed) {
            self.difference.index.note_written(&before, &landed, hash);
        }
        self.intake.meter.totals.files += 1;
        self.note_if_shared(level, name)
    }

    /// The sender must know the content, or it could expose a file by a new mode or a hard link.
    pub(super) fn kept(&mut self, level: &Level, name: &[u8]) -> Result<()> {
        let meta = self.read_meta()?;
        let refusal = |path: std::path::PathBuf| {
            Error::protocol(format_args!("a false claim to have {}", path.display()))
        };
        if !self.difference.has(self.trail.key(), self.intake.input.hash()?) {
            return Err(refusal(self.trail.path()));
        }
        let (file, stat) =
            self.trail.check("keep", folder::open_file(level.folder, name, false))?;
        if Meta::of(&stat) != meta {
            if stat.st_nlink > 1 {
                return Err(refusal(self.trail.path()));
            }
            self.trail.check("set the mode and time of", set_meta(&file, meta))?;
        }
        self.note_if_shared(level, name)
    }

    pub(super) fn symlink(&mut self, level: &Level, name: &[u8]) -> Result<()> {
        let meta = self.read_meta()?;
        let target = self.intake.input.bytes(MAX_PATH)?;
        self.intake.job.foreign_links.as_ref().map(|links| links.note(&target)).transpose()?;
        self.put(level, name, |this, draft| {
            let made = fs::symlinkat(&target[..], level.folder, draft).and_then(|()| {
                fs::utimensat(level.folder, draft, &meta.times(), AtFlags::SYMLINK_NOFOLLOW)
            });
            this.trail.check("make the link", made)
        })
    }

    pub(super) fn hard_link(&mut self, level: &Level, name: &[u8]) -> Result<()> {
        let number = usize::try_from(self.intake.input.number()?).ok();
        let first = number.and_then(|number| self.shared.get(number).cloned());
        let first = first.ok_or_else(|| Error::protocol("a hard link to nothing that it sent"))?;
        let holder = self.trail.check("link", reopen(level, first.above.as_ref()))?;
        let original = self.trail.check("link", folder::look(holder.as_fd(), &first.name))?;
        // Renaming a file onto another of its own names would leave both.
        if let Some(existing) = self.existing(level, name)?
            && original.is_some_and(|original| inode(&original) == inode(&existing))
        {
            return Ok(());
        }
        self.put(level, name, |this, draft| {
            let linked =
                fs::linkat(&holder, &first.name[..], level.folder, draft, AtFlags::empty());
            this.trail.check("link", linked)
        })
    }

    fn note_if_shared(&mut self, level: &Level, name: &[u8]) -> Result<()> {
        if self.intake.input.flag()? {
            self.shared.push(level.route_to(name));
        }
        Ok(())
    }

    /// Has `make` build the entry under a name that nobody looks at, then gives it its own.
    fn put<T>(
        &mut self,
        level: &Level,
        name: &[u8],
        make: impl FnOnce(&mut Self, &[u8]) -> Result<T>,
    ) -> Result<T> {
        if level.is_hidden {
            return make(self, name);
        }
        let is_in_the_way = self.is_in_the_way(self.existing(level, name)?, false)?;
        let draft = self.trail.check("write", Draft::new(level.folder))?;
        let made = make(self, draft.name())?;
        if is_in_the_way {
            self.trail.check("delete", remove(level.folder, name))?;
        }
        self.trail.check("write", draft.publish(name)).map(|()| made)
    }
}

/// Opens the folder at `route`, from the nearest one that is still open, since that may not have
/// its own name yet.
fn reopen(level: &Level, route: Option<&Rc<Route>>) -> io::Result<OwnedFd> {
    let mut levels = std::iter::successors(Some(level), |level| level.above);
    let wanted = route.map(Rc::as_ptr);
    match (levels.find(|level| level.route.as_ref().map(Rc::as_ptr) == wanted), route) {
        (Some(open), _) => open.folder.try_clone_to_owned(),
        (None, Some(route)) => {
            folder::pass_through(reopen(level, route.above.as_ref())?.as_fd(), &route.name)
        }
        (None, None) => Err(io::ErrorKind::NotFound.into()),
    }
}
