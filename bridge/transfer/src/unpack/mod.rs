//! Writes the sender's entries into a target. The sender is not trusted: it gives one name at a
//! time, and each is used relative to an open folder, without following links.

mod folders;
mod leaves;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use rustix::fs::{FileType, Stat};

use crate::entry::{Meta, tag};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::folder::{self, file_type};
use crate::job::Task;
use crate::mapping::{Kind, Mapping, Meter};
use crate::place::Place;
use crate::stream::Input;
use crate::survey::Difference;
use crate::trail::{Allowance, Trail};

/// What the mappings of one transfer share.
pub(crate) struct Intake<'a, 'input> {
    pub input: &'a mut Input<'input>,
    pub meter: Meter<'a>,
    pub entries: Allowance,
    pub bytes: Allowance,
    pub mode_mask: u32,
}

pub(crate) fn unpack(
    task: &Task,
    place: &Place,
    difference: &Difference,
    intake: &mut Intake,
) -> Result<()> {
    let tag = intake.input.number()?;
    let is_expected = match task.mapping.kind {
        Kind::File => matches!(tag, tag::FILE | tag::KEPT),
        Kind::Any if task.source_name().is_some() => {
            matches!(tag, tag::FILE | tag::KEPT | tag::FOLDER)
        }
        Kind::Directory | Kind::Any => tag == tag::FOLDER,
    };
    if !is_expected {
        let path = place.path.display();
        return Err(Error::protocol(format_args!("the wrong kind of entry for {path}")));
    }
    let parent = place.open_parent(true)?;
    let mut unpacker = Unpacker {
        intake,
        mapping: &task.mapping,
        difference,
        trail: Trail::new(&place.path),
        filter: Filter::new(task)?,
        shared: Vec::new(),
    };
    let level = Level { folder: parent.as_fd(), above: None, route: None, is_hidden: false };
    unpacker.entry(tag, &level, place.name())
}

/// An open folder on the way down.
struct Level<'a> {
    folder: BorrowedFd<'a>,
    above: Option<&'a Level<'a>>,
    /// None for the folder that holds the target.
    route: Option<Rc<Route>>,
    /// It is new and nobody sees it yet, so its entries need no drafts of their own.
    is_hidden: bool,
}

/// The names that lead to an entry, last first.
struct Route {
    name: Vec<u8>,
    above: Option<Rc<Route>>,
}

impl Level<'_> {
    fn route_to(&self, name: &[u8]) -> Rc<Route> {
        Rc::new(Route { name: name.into(), above: self.route.clone() })
    }
}

struct Unpacker<'a, 'intake, 'input> {
    intake: &'a mut Intake<'intake, 'input>,
    mapping: &'a Mapping,
    difference: &'a Difference,
    trail: Trail,
    filter: Filter,
    /// The files that hard links may refer to.
    shared: Vec<Rc<Route>>,
}

impl Unpacker<'_, '_, '_> {
    fn entry(&mut self, tag: u64, level: &Level, name: &[u8]) -> Result<()> {
        match tag {
            tag::FOLDER => self.folder(level, name),
            tag::SYMLINK => self.symlink(level, name),
            tag::HARD_LINK => self.hard_link(level, name),
            tag::FILE => self.file(level, name),
            tag::KEPT => self.kept(level, name),
            tag::GONE if self.replaces() => {
                self.trail.check("delete", folder::remove(level.folder, name))
            }
            tag::GONE => Ok(()),
            _ => Err(Error::protocol("an unknown kind of entry")),
        }
    }

    fn replaces(&self) -> bool {
        self.mapping.kind == Kind::Directory
    }

    fn is_root(&self) -> bool {
        self.trail.depth() == 0
    }

    fn read_meta(&mut self) -> Result<Meta> {
        let asked = self.mapping.mode.filter(|_| self.is_root());
        Ok(Meta::read(self.intake.input)?.limited(self.intake.mode_mask, asked))
    }

    fn existing(&self, level: &Level, name: &[u8]) -> Result<Option<Stat>> {
        if level.is_hidden {
            return Ok(None);
        }
        self.trail.check("write", folder::look(level.folder, name))
    }

    /// Whether what is there must be deleted before the new entry can be renamed to its name.
    /// Only a replacing transfer may swap a folder for a file, or a file for a folder.
    fn is_in_the_way(&self, existing: Option<Stat>, is_folder: bool) -> Result<bool> {
        let Some(found) = existing.as_ref().map(file_type) else { return Ok(false) };
        let refusal: io::Error = match (found, is_folder) {
            (FileType::RegularFile | FileType::Symlink, false) => return Ok(false),
            (FileType::Symlink, true) => return Ok(true),
            _ if self.replaces() && !self.is_root() => return Ok(true),
            (FileType::RegularFile, true) => ErrorKind::NotADirectory.into(),
            (FileType::Directory, _) => ErrorKind::IsADirectory.into(),
            _ => io::Error::other("a socket, FIFO or device is there"),
        };
        self.trail.check("write", Err(refusal))
    }
}

fn set_meta(file: impl AsFd, meta: Meta) -> rustix::io::Result<()> {
    rustix::fs::fchmod(&file, folder::mode(meta.mode))?;
    rustix::fs::futimens(&file, &meta.times())
}
