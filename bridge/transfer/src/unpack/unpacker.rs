//! What the unpacking of one mapping keeps track of, and what it does with each kind of entry.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use rustix::fs::{FileType, Stat};

use crate::entry::{Meta, tag};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::folder::{self, file_type};
use crate::job::{Job, Task};
use crate::mapping::{Kind, Mapping, Meter};
use crate::place::Place;
use crate::remove::remove;
use crate::stream::Input;
use crate::survey::Difference;
use crate::trail::{Allowance, Trail};

/// What the mappings of one transfer share.
pub(crate) struct Intake<'a, 'input> {
    pub job: &'a Job,
    pub input: &'a mut Input<'input>,
    pub meter: Meter<'a>,
    pub entries: Allowance,
    pub bytes: Allowance,
}

pub(crate) fn unpack(
    task: &Task,
    place: &Place,
    difference: &mut Difference,
    intake: &mut Intake,
) -> Result<()> {
    let tag = intake.input.number()?;
    let is_expected = match task.mapping.kind {
        Kind::File => matches!(tag, tag::FILE | tag::KEPT),
        Kind::Any if task.mapping.source_name().is_some() => {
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
pub(super) struct Level<'a> {
    pub folder: BorrowedFd<'a>,
    pub above: Option<&'a Level<'a>>,
    /// None for the folder that holds the target.
    pub route: Option<Rc<Route>>,
    /// It is new and nobody sees it yet, so its entries need no drafts of their own.
    pub is_hidden: bool,
}

/// The names that lead to an entry, last first.
pub(super) struct Route {
    pub name: Vec<u8>,
    pub above: Option<Rc<Route>>,
}

impl Level<'_> {
    pub fn route_to(&self, name: &[u8]) -> Rc<Route> {
        Rc::new(Route { name: name.into(), above: self.route.clone() })
    }
}

pub(super) struct Unpacker<'a, 'intake, 'input> {
    pub intake: &'a mut Intake<'intake, 'input>,
    pub mapping: &'a Mapping,
    pub difference: &'a mut Difference,
    pub trail: Trail,
    pub filter: Filter,
    /// The files that hard links may refer to.
    pub shared: Vec<Rc<Route>>,
}

impl Unpacker<'_, '_, '_> {
    pub fn entry(&mut self, tag: u64, level: &Level, name: &[u8]) -> Result<()> {
        match tag {
            tag::FOLDER => self.folder(level, name),
            tag::SYMLINK => self.symlink(level, name),
            tag::HARD_LINK => self.hard_link(level, name),
            tag::FILE => self.file(level, name),
            tag::KEPT => self.kept(level, name),
            tag::GONE if self.replaces() => self.trail.check("delete", remove(level.folder, name)),
            tag::GONE => Ok(()),
            _ => Err(Error::protocol("an unknown kind of entry")),
        }
    }

    pub fn replaces(&self) -> bool {
        self.mapping.kind == Kind::Directory
    }

    pub fn is_root(&self) -> bool {
        self.trail.depth() == 0
    }

    pub fn read_meta(&mut self) -> Result<Meta> {
        let asked = self.mapping.mode.filter(|_| self.is_root());
        Ok(Meta::read(self.intake.input)?.limited(self.intake.job.direction.mode_mask(), asked))
    }

    pub fn existing(&self, level: &Level, name: &[u8]) -> Result<Option<Stat>> {
        if level.is_hidden {
            return Ok(None);
        }
        self.trail.check("write", folder::look(level.folder, name))
    }

    /// Whether what is there must be deleted before the new entry can be renamed to its name.
    /// Only a replacing transfer may swap a folder for a file, or a file for a folder.
    pub fn is_in_the_way(&self, existing: Option<Stat>, is_folder: bool) -> Result<bool> {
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

pub(super) fn set_meta(file: impl AsFd, meta: Meta) -> rustix::io::Result<()> {
    rustix::fs::fchmod(&file, folder::mode(meta.mode))?;
    rustix::fs::futimens(&file, &meta.times())
}
