//! Compares a target with the sender's summary. Only folders that the sender has are looked into,
//! and whatever can't be read simply counts as different.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{FileType, Stat};

use crate::content::Bases;
use crate::entry::{self, FirstNames, Meta, tag};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::folder::{self, file_type};
use crate::format::Format;
use crate::index::Index;
use crate::job::{Job, Task};
use crate::mapping::Kind;
use crate::place::Place;
use crate::stream::{Input, Output};
use crate::trail::{Allowance, Trail, read_names};

pub(crate) const MAX_GROUPS: usize = 4096;

/// How a target differs from its source.
pub(crate) struct Difference {
    /// Whether each group differs.
    groups: Vec<bool>,
    /// What the sender is told of the files in those groups.
    offers: Vec<u128>,
    /// The fingerprints of the files that the sender may ask to keep.
    fingerprints: HashSet<u128>,
    pub bases: Bases,
    pub index: Index,
}

impl Difference {
    pub fn everything(place: &Place) -> Self {
        Self {
            groups: vec![true],
            offers: Vec::new(),
            fingerprints: HashSet::new(),
            bases: Bases::at(&place.path),
            index: Index::of(&place.path),
        }
    }

    /// Whether the sender will name the entry at `key`, if it has one there.
    pub fn covers(&self, key: u128) -> bool {
        self.groups[entry::group(key, self.groups.len())]
    }

    pub fn has(&self, key: u128, content: u128) -> bool {
        self.fingerprints.contains(&entry::fingerprint(key, content))
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        self.groups.iter().try_for_each(|&differs| output.flag(differs))?;
        self.bases.write(output)?;
        output.list(self.offers.iter().copied(), Output::hash)
    }
}

/// Reads one summary; the result is `None` if the target is as it should be. If an earlier mapping
/// may change the target first, `is_stable` is false and nothing there is relied on.
pub(crate) fn survey(
    job: &Job,
    task: &Task,
    place: &Place,
    is_stable: bool,
    input: &mut Input,
    entries: &mut Allowance,
) -> Result<Option<Difference>> {
    let sums = input.list(MAX_GROUPS as u64, Input::hash)?;
    if sums.is_empty() {
        return Err(Error::protocol("an empty summary"));
    }
    let read = |input: &mut Input| Ok((input.hash()?, input.hash()?));
    let mut large = input.list(job.limits.max_entries, read)?;
    large.retain(|_| job.format == Format::Parts);
    let mut surveyor = Surveyor {
        trail: Trail::new(&place.path),
        filter: Filter::new(task)?,
        replaces: task.mapping.kind == Kind::Directory,
        difference: Difference::everything(place),
        large: large.into_iter().collect(),
        first_names: FirstNames::default(),
        sums,
        files: Vec::new(),
    };
    let parent = place.open_parent(false).ok().filter(|_| is_stable);
    let parent = parent.as_ref().map(AsFd::as_fd);
    let stat = parent.and_then(|parent| folder::look(parent, place.name()).ok()?);
    let mut is_ready =
        stat.is_some_and(|stat| task.mapping.mode.is_none_or(|mode| mode == Meta::of(&stat).mode));
    if input.flag()? {
        let root = parent.and_then(|parent| folder::open(parent, place.name(), false).ok());
        is_ready &= root.is_some();
        surveyor.folder(root.as_ref().map(AsFd::as_fd), input, entries)?;
    } else if let Some((parent, stat)) = parent.zip(stat) {
        surveyor.entry(parent, place.name(), &stat);
    }

    let mut difference = surveyor.difference;
    difference.groups = surveyor.sums.iter().map(|&left| left != 0 || !is_stable).collect();
    if is_ready && !difference.groups.contains(&true) {
        return Ok(None);
    }
    surveyor.large.keys().for_each(|&key| difference.bases.offer(key, None));
    for Held { key, fingerprint, offer } in surveyor.files {
        if difference.covers(key) {
            difference.offers.push(offer);
        }
        difference.fingerprints.insert(fingerprint);
    }
    Ok(Some(difference))
}

/// A file that the target has.
struct Held {
    key: u128,
    fingerprint: u128,
    offer: u128,
}

struct Surveyor {
    trail: Trail,
    filter: Filter,
    replaces: bool,
    difference: Difference,
    /// The fingerprints of the sender's large files by their keys, less those met here.
    large: HashMap<u128, u128>,
    first_names: FirstNames,
    /// The sender's sums, less the states met here.
    sums: Vec<u128>,
    files: Vec<Held>,
}

impl Surveyor {
    /// Reads the outline of one folder, which the target may lack.
    fn folder(
        &mut self,
        folder: Option<BorrowedFd>,
        input: &mut Input,
        entries: &mut Allowance,
    ) -> Result<()> {
        let outline = read_names(input, entries)?;
        let mut names = outline.clone();
        if let Some(folder) = folder {
            self.filter.enter(folder, &self.trail);
            names.extend(folder::list(folder).unwrap_or_default());
            names.sort();
            names.dedup();
        }
        for name in names {
            self.trail.push(&name)?;
            let stat = folder.and_then(|folder| folder::look(folder, &name).ok()?);
            let found = folder.zip(stat).filter(|(_, stat)| self.matters(stat));
            if let Some((folder, stat)) = found {
                self.entry(folder, &name, &stat);
            }
            if outline.binary_search(&name).is_ok() {
                let child = found.and_then(|(folder, _)| folder::open(folder, &name, false).ok());
                self.folder(child.as_ref().map(AsFd::as_fd), input, entries)?;
            }
            self.trail.pop();
        }
        Ok(())
    }

    fn matters(&self, stat: &Stat) -> bool {
        !self.filter.spares(&self.trail, file_type(stat) == FileType::Directory)
            && (self.replaces || !self.filter.forbids(&self.trail))
    }

    fn entry(&mut self, parent: BorrowedFd, name: &[u8], stat: &Stat) {
        let key = self.trail.key();
        let meta = Meta::of(stat);
        let state = match file_type(stat) {
            _ if self.trail.depth() > 0 && self.filter.forbids(&self.trail) => None,
            FileType::Directory => Some(entry::state(tag::FOLDER, key, meta)),
            FileType::Symlink => folder::read_link(parent, name)
                .ok()
                .map(|target| entry::symlink_state(key, &target, meta)),
            FileType::RegularFile => {
                self.first_names.later_state(key, stat).or_else(|| self.file(parent, name, stat))
            }
            _ => None,
        };
        let group = entry::group(key, self.sums.len());
        // The bare key is the state of nothing that the sender has.
        self.sums[group] = self.sums[group].wrapping_sub(state.unwrap_or(key));
    }

    fn file(&mut self, parent: BorrowedFd, name: &[u8], stat: &Stat) -> Option<u128> {
        let key = self.trail.key();
        let open = || folder::open_file(parent, name, false);
        let fingerprint = entry::fingerprint(key, self.difference.index.hash(stat, open).ok()?);
        if self.large.remove(&key).is_some_and(|theirs| theirs != fingerprint) {
            self.difference.bases.offer(key, open().ok().map(|(file, _)| file));
        }
        let state = entry::state(tag::FILE, fingerprint, Meta::of(stat));
        self.first_names.note(stat, state);
        // A new mode or time would also reach the file's other names, which may be outside the
        // target, so such a file is kept only if those match too.
        let offer = if stat.st_nlink > 1 { state } else { fingerprint };
        self.files.push(Held { key, fingerprint, offer });
        Some(state)
    }
}
