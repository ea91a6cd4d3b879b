//! Reads a source into a tree of what is to be sent.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Stat};

use crate::content::{is_large, shrank};
use crate::entry::{self, FirstNames, Inode, Meta, tag};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::folder::{self, file_type};
use crate::index::Index;
use crate::job::{Job, Task};
use crate::mapping::Kind;
use crate::trail::{Allowance, Trail, as_bytes};

pub(crate) struct Source {
    pub root: Node,
    /// The key and the fingerprint of each large file, if files are compared.
    pub large: Vec<[u128; 2]>,
}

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
    /// Calls `visit` for each entry, in the order of sending. A root folder is not an entry.
    pub fn each_entry(&self, visit: &mut impl FnMut(&Node)) {
        let Body::Folder(children) = &self.body else { return visit(self) };
        for child in children {
            if let Body::Folder(_) = child.body {
                visit(child);
            }
            child.each_entry(visit);
        }
    }
}

/// What the source itself is, after checking that it is what the mapping says.
pub(crate) fn stat_source(task: &Task) -> Result<Stat> {
    let source = &task.mapping.source;
    let stat = fs::stat(source).map_err(|cause| Error::file("read", source, cause))?;
    let (problem, hint) = match (file_type(&stat), task.mapping.kind) {
        (FileType::RegularFile, Kind::File | Kind::Any)
        | (FileType::Directory, Kind::Directory | Kind::Any) => return Ok(stat),
        (FileType::RegularFile, _) => ("a file, not a folder", "map it as a file"),
        (FileType::Directory, _) => ("a folder, not a file", "map it as a directory"),
        _ => ("a socket, FIFO or device", "save its data to a regular file, and copy that"),
    };
    Err(Error::new(format_args!("{} is {problem}", source.display()), hint))
}

/// With `hash`, every file is hashed so that it can be compared.
pub(crate) fn scan(job: &Job, task: &Task, hash: bool, entries: &mut Allowance) -> Result<Source> {
    let mapping = &task.mapping;
    let stat = stat_source(task)?;
    let mut scanner = Scanner {
        trail: Trail::new(&mapping.source),
        filter: Filter::new(task)?,
        follow: mapping.follow_symlinks,
        may_follow: &|link| {
            job.foreign_links.as_ref().is_none_or(|links| !links.leads_out(link, &mapping.source))
        },
        mode_mask: job.direction.mode_mask(),
        root_mode: mapping.mode,
        index: hash.then(|| Index::of(&mapping.source)),
        large: Vec::new(),
        first_names: FirstNames::default(),
        ancestors: Vec::new(),
        entries,
    };
    let root = scanner.node(CWD, as_bytes(&mapping.source).to_vec(), &stat)?;
    let root = root.ok_or_else(|| Error::file("read", &mapping.source, ErrorKind::NotFound))?;
    Ok(Source { root, large: scanner.large })
}

struct Scanner<'a> {
    trail: Trail,
    filter: Filter,
    follow: bool,
    may_follow: &'a dyn Fn(&Path) -> bool,
    mode_mask: u32,
    root_mode: Option<u32>,
    index: Option<Index>,
    large: Vec<[u128; 2]>,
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
        if self.follow
            && file_type(&stat) == FileType::Symlink
            && let Ok(behind) = fs::statat(parent, &name[..], AtFlags::empty())
            && !self.ancestors.contains(&entry::inode(&behind))
            && (self.may_follow)(&self.trail.path())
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
        let follow = self.follow || is_root;
        let key = self.trail.key();
        let meta = Meta::of(stat).limited(self.mode_mask, self.root_mode.filter(|_| is_root));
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
                    let fingerprint = entry::fingerprint(key, content);
                    self.large.extend(is_large(stat.st_size as u64).then_some([key, fingerprint]));
                    state = entry::state(tag::FILE, fingerprint, meta);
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
