//! Makes new folders, and brings existing ones up to date.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, FileType, Stat};
use rustix::io::Errno;

use super::unpacker::{Level, Unpacker, set_meta};
use crate::draft::Draft;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder::{self, OWNER_ALL, file_type};
use crate::remove::remove;
use crate::trail::read_names;

impl Unpacker<'_, '_, '_> {
    pub(super) fn folder(&mut self, level: &Level, name: &[u8]) -> Result<()> {
        let meta = self.read_meta()?;
        match self.existing(level, name)? {
            Some(stat) if file_type(&stat) == FileType::Directory => {
                self.update_folder(level, name, meta, &stat)
            }
            other => {
                if self.is_in_the_way(other, true)? {
                    self.trail.check("delete", remove(level.folder, name))?;
                }
                self.new_folder(level, name, meta)
            }
        }
    }

    /// A new folder is filled under a hidden name, which spares a rename for each file in it.
    /// The target itself is not, because other transfers may be writing below it.
    fn new_folder(&mut self, level: &Level, name: &[u8], meta: Meta) -> Result<()> {
        let is_hidden = !self.is_root();
        let draft = (is_hidden && !level.is_hidden).then(|| Draft::new(level.folder));
        let draft = self.trail.check("make", draft.transpose())?;
        let first_name = draft.as_ref().map_or(name, Draft::name);
        match fs::mkdirat(level.folder, first_name, folder::mode(OWNER_ALL)) {
            Err(Errno::EXIST) if self.is_root() => {}
            made => self.trail.check("make", made)?,
        }
        let folder = self.trail.check("open", folder::open(level.folder, first_name, false))?;
        // A failure leaves the trail where it happened.
        let path = self.trail.relative().to_vec();
        let filled = self.children(level, name, folder.as_fd(), is_hidden);
        if filled.is_err() && !is_hidden {
            // A second try finds the folder there, and leaves its mode alone.
            let _ = fs::fchmod(&folder, folder::mode(meta.mode | OWNER_ALL));
        }
        if let (Err(error), Some(draft)) = (&filled, &draft)
            && error.is_interruption()
        {
            self.difference.bases.partials.keep(level.folder, draft.name(), &path);
        }
        filled?;
        if let Some(draft) = draft {
            self.trail.check("make", draft.publish(name))?;
        }
        self.trail.check("set the mode and time of", set_meta(&folder, meta))
    }

    fn update_folder(&mut self, level: &Level, name: &[u8], meta: Meta, stat: &Stat) -> Result<()> {
        let folder = self.trail.check("open", folder::unlock(level.folder, name, stat))?;
        let asked = self.mapping.mode.filter(|_| self.is_root());
        if let Some(mode) = asked {
            let unlocked = folder::mode(mode | OWNER_ALL);
            self.trail.check("set the mode of", fs::fchmod(&folder, unlocked))?;
        }
        let filled = self.children(level, name, folder.as_fd(), false);
        if filled.is_ok() && !self.is_root() {
            return match set_meta(&folder, meta) {
                // Someone else's folder can be written to, but keeps its mode.
                Err(Errno::PERM) => Ok(()),
                set => self.trail.check("set the mode and time of", set),
            };
        }
        let mode = asked.unwrap_or(Meta::of(stat).mode);
        if mode & OWNER_ALL != OWNER_ALL {
            // This fails only where unlocking did.
            let _ = fs::fchmod(&folder, folder::mode(mode));
        }
        filled
    }

    fn children(
        &mut self,
        above: &Level,
        name: &[u8],
        folder: BorrowedFd,
        is_hidden: bool,
    ) -> Result<()> {
        let names = read_names(self.intake.input, &mut self.intake.entries)?;
        // Deleting comes first: where case is ignored, an old name may be a new one's twin.
        if self.replaces() && !is_hidden {
            self.prune(folder, Some(&names))?;
        }
        let route = Some(above.route_to(name));
        let level = Level { folder, above: Some(above), route, is_hidden };
        for name in names {
            self.trail.push(&name)?;
            if self.filter.forbids(&self.trail) {
                let path = self.trail.path();
                return Err(Error::protocol(format_args!("{}, which is excluded", path.display())));
            }
            let tag = self.intake.input.number()?;
            self.entry(tag, &level, &name)?;
            self.trail.pop();
        }
        Ok(())
    }

    /// Deletes what the sender would have named if it had it. It names nothing in a folder it lacks.
    fn prune(&mut self, folder: BorrowedFd, named: Option<&[Vec<u8>]>) -> Result<()> {
        self.filter.enter(folder, &self.trail);
        for name in self.trail.check("read", folder::list(folder))? {
            self.trail.push(&name)?;
            let is_lacked = |named: &[Vec<u8>]| {
                named.binary_search(&name).is_err() && self.difference.covers(self.trail.key())
            };
            if named.is_none_or(is_lacked)
                && let Some(stat) = self.trail.check("read", folder::look(folder, &name))?
                && !self.filter.spares(&self.trail, file_type(&stat) == FileType::Directory)
            {
                if self.mapping.gitignore && file_type(&stat) == FileType::Directory {
                    // The folder stays if anything in it is ignored.
                    let inner = self.trail.check("open", folder::unlock(folder, &name, &stat))?;
                    self.prune(inner.as_fd(), None)?;
                    let _ = fs::unlinkat(folder, &name[..], AtFlags::REMOVEDIR);
                } else {
                    self.trail.check("delete", remove(folder, &name))?;
                }
            }
            self.trail.pop();
        }
        Ok(())
    }
}
