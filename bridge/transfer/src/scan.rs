//! Reads a source into a tree of what is to be sent.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, CWD, FileType, Stat};

use crate::content::shrank;
use crate::entry::{self, FirstNames, Inode, Meta, tag};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::folder::{self, file_type};
use crate::index::Index;
use crate::job::{Job, Task};
use crate::links::ForeignLinks;
use crate::mapping::{Kind, Mapping};
use crate::trail::{Allowance, Trail, as_bytes};

pub(crate) struct Node {
    /// For the root, the whole path of the source.
    pub name: Vec<u8>,
    pub key: u128,
    pub state: u128,
    pub meta: Meta,
    pub body: Body,
}

pub(crate) enum Body {
    Folder(Vec<Node>),
    Symlink(Vec<u8>),
    File {
        size: u64,
        /// Zero if nothing is compared, or if an earlier name of the file has it.
        content: u128,
        /// Set if the file has several names.
        shared: Option<Inode>,
    },
}

impl Node {
    pub fn is_folder(&self) -> bool {
        matches!(self.body, Body::Folder(_))
    }

    /// Each entry, in the order of sending. A root folder is not an entry.
    pub fn entries(&self) -> impl Iterator<Item = &Node> {
        let mut ahead = vec![self];
        let nodes = std::iter::from_fn(move || {
            let node = ahead.pop()?;
            if let Body::Folder(children) = &node.body {
                ahead.extend(children.iter().rev());
            }
            Some(node)
        });
        nodes.skip(self.is_folder().into())
    }
}

/// What the source itself is, after checking that it is what the mapping says.
pub(crate) fn stat_source(mapping: &Mapping) -> Result<Stat> {
    let source = &mapping.source;
    let stat = fs::stat(source).map_err(|cause| Error::file("read", source, cause))?;
    let (problem, hint) = match (file_type(&stat), mapping.kind) {
        (FileType::RegularFile, Kind::File | Kind::Any)
        | (FileType::Directory, Kind::Directory | Kind::Any) => return Ok(stat),
        (FileType::RegularFile, _) => ("a file, not a folder", "map it as a file"),
        (FileType::Directory, _) => ("a folder, not a file", "map it as a directory"),
        _ => ("a socket, FIFO or device", "save its data to a regular file, and copy that"),
    };
    Err(Error::new(format_args!("{} is {problem}", source.display()), hint))
}

/// With `hash`, every file is hashed so that it can be compared.
pub(crate) fn scan(job: &Job, task: &Task, hash: bool, entries: &mut Allowance) -> Result<Node> {
    let mapping = &task.mapping;
    let stat = stat_source(mapping)?;
    let mut scanner = Scanner {
        job,
        mapping,
        trail: Trail::new(&mapping.source),
        filter: Filter::new(task)?,
        index: hash.then(|| Index::of(&mapping.source)),
        first_names: FirstNames::default(),
        ancestors: Vec::new(),
        entries,
    };
    let root = scanner.node(CWD, as_bytes(&mapping.source).to_vec(), &stat)?;
    root.ok_or_else(|| Error::file("read", &mapping.source, ErrorKind::NotFound))
}

struct Scanner<'a> {
    job: &'a Job,
    mapping: &'a Mapping,
    trail: Trail,
    filter: Filter,
    index: Option<Index>,
    first_names: FirstNames,
    ancestors: Vec<Inode>,
    entries: &'a mut Allowance,
}

/// A tree in use loses files all the time, and that is no failure.
pub(crate) fn unless_gone<T>(trail: &Trail, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound && trail.depth() > 0 => Ok(None),
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Err(shrank(&trail.path())),
        other => trail.check("read", other).map(Some),
    }
}

impl Scanner<'_> {
    fn child(&mut self, parent: BorrowedFd, name: Vec<u8>) -> Result<Option<Node>> {
        if self.filter.forbids(&self.trail) {
            return Ok(None);
        }
        let Some(mut stat) = self.trail.check("read", folder::look(parent, &name))? else {
            return Ok(None);
        };
        // A link that leads nowhere, or back up to a folder that is being read, stays a link. So
        // does a sandbox's link that leads out of the tree.
        let leads_out =
            |links: &ForeignLinks| links.leads_out(&self.trail.path(), &self.mapping.source);
        if self.mapping.follow_symlinks
            && file_type(&stat) == FileType::Symlink
            && let Ok(behind) = fs::statat(parent, &name[..], AtFlags::empty())
            && !self.ancestors.contains(&entry::inode(&behind))
            && !self.job.foreign_links.as_ref().is_some_and(leads_out)
        {
            stat = behind;
        }
        if self.filter.ignores(&self.trail, file_type(&stat) == FileType::Directory) {
            return Ok(None);
        }
        self.entries.take(1)?;
        self.node(parent, name, &stat)
    }

    fn node(&mut self, parent: BorrowedFd, name: Vec<u8>, stat: &Stat) -> Result<Option<Node>> {
        let is_root = self.trail.depth() == 0;
        let follow = self.mapping.follow_symlinks || is_root;
        let key = self.trail.key();
        let asked = self.mapping.mode.filter(|_| is_root);
        let meta = Meta::of(stat).limited(self.job.direction.mode_mask(), asked);
        let (state, body) = match file_type(stat) {
            FileType::Directory => {
                let opened = folder::open(parent, &name, follow);
                let Some(folder) = unless_gone(&self.trail, opened)? else { return Ok(None) };
                self.ancestors.push(entry::inode(stat));
                let children = self.children(folder.as_fd())?;
                self.ancestors.pop();
                (entry::state(tag::FOLDER, key, meta), Body::Folder(children))
            }
            FileType::Symlink => {
                let read = folder::read_link(parent, &name);
                let Some(target) = unless_gone(&self.trail, read)? else { return Ok(None) };
                (entry::symlink_state(key, &target, meta), Body::Symlink(target))
            }
            FileType::RegularFile => {
                let mut state = 0;
                let mut content = 0;
                if let Some(later) = self.first_names.later_state(key, stat) {
                    state = later;
                } else if let Some(index) = &mut self.index {
                    let hashed = index.hash(stat, || folder::open_file(parent, &name, follow));
                    let Some(hash) = unless_gone(&self.trail, hashed)? else { return Ok(None) };
                    content = hash;
                    state = entry::state(tag::FILE, entry::fingerprint(key, content), meta);
                    self.first_names.note(stat, state);
                }
                let shared = (stat.st_nlink > 1).then(|| entry::inode(stat));
                (state, Body::File { size: stat.st_size as u64, content, shared })
            }
            _ => return Ok(None),
        };
        Ok(Some(Node { name, key, state, meta, body }))
    }

    fn children(&mut self, folder: BorrowedFd) -> Result<Vec<Node>> {
        self.filter.enter(folder, &self.trail);
        let names = unless_gone(&self.trail, folder::list(folder))?.unwrap_or_default();
        let mut children = Vec::with_capacity(names.len());
        for name in names {
            self.trail.push(&name)?;
            children.extend(self.child(folder, name)?);
            self.trail.pop();
        }
        Ok(children)
    }
}
