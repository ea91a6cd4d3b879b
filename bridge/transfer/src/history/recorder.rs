//! Makes the steps of one workspace, in its sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::entry::{Entry, MOST_ENTRIES};
use super::mapped::Mapped;
use super::memory::{Chain, Known, Memory};
use super::segment::{Made, Segment, Writer, unwritten};
use super::survey::{Found, Survey, too_many};
use super::tracked::Tracked;
use crate::error::{Error, Result};
use crate::trail::as_bytes;
use crate::watch::Watch;
use crate::workspace::tree::Tree;

/// A chain ends once its later steps take one part in this many of the room that its first left.
const PARTS: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// Where the kernel has seen a change.
    Quick,
    /// The same, or everywhere if a process can write a file of the workspace through a memory map.
    MindingMaps,
    /// Everywhere, which also finds a write through a memory map, or a name outside the workspace.
    Thorough,
    /// The same, and a step is made whatever is found. It begins a chain.
    Afresh,
}

pub struct Recorder {
    root: PathBuf,
    mounts: BTreeSet<Vec<u8>>,
    most_bytes: u64,
    most_steps: u64,
    memory: Memory,
    watch: Option<Watch>,
    /// What the watch has named, and no step has yet.
    suspects: BTreeSet<Vec<u8>>,
    /// Whether more than that may have changed.
    must_look_everywhere: bool,
}

impl Recorder {
    /// `mounts` are paths from the workspace. A chain has at most about so many bytes and steps.
    pub fn new(root: &Path, mounts: &[PathBuf], most_bytes: u64, most_steps: u64) -> Self {
        Self {
            root: root.into(),
            mounts: mounts.iter().map(|path| as_bytes(path).into()).collect(),
            most_bytes,
            most_steps,
            memory: Memory::default(),
            watch: None,
            suspects: BTreeSet::new(),
            must_look_everywhere: true,
        }
    }

    /// Writes what it knows to a file, with a note of the caller's.
    pub fn save(&self, file: &Path, note: &[u8]) -> Result<()> {
        self.memory.save(file, note)
    }

    /// Goes on from such a file if `accept` makes something of its note.
    pub fn load<T>(&mut self, file: &Path, accept: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let (memory, note) = Memory::load(file)?;
        accept(&note).inspect(|_| self.memory = memory)
    }

    /// False only if a quick look would find nothing. It takes next to no time.
    pub fn may_have_changed(&self) -> bool {
        match &self.watch {
            Some(watch) => watch.has_news(),
            // An empty workspace gets no watch, since ending one holds a process up for a moment.
            None => !self.memory.known.is_empty() || !is_empty(&self.root),
        }
    }

    /// Writes a step into the empty `spool`, unless nothing has changed. After a failure, the next
    /// step has these changes too.
    pub fn step(&mut self, spool: &File, look: Look) -> Result<Option<Segment>> {
        if look == Look::Afresh {
            self.memory.chain = None;
        }
        let mapped = if look == Look::Quick { Mapped::default() } else { Mapped::find(&self.root) };
        self.must_look_everywhere |=
            mapped.is_any_inside || matches!(look, Look::Thorough | Look::Afresh);
        let mut tree = match Tree::open(&self.root) {
            Err(_) if is_empty(&self.root) => None,
            tree => Some(tree?),
        };
        let mut found = self.survey(tree.as_mut(), &mapped)?;
        if found.is_empty() && look != Look::Afresh {
            self.have_looked();
            return Ok(None);
        }
        let bytes = self.check_size(&found)?;
        let mut chain = self.memory.chain.take();
        if let Some(last) = chain.as_mut().filter(|chain| self.has_room(chain)) {
            let made = self.extend(last, tree.as_mut(), &found, spool, false);
            if !matches!(made, Ok(Made::TooLarge)) {
                self.memory.chain = chain;
                return made.map(Made::into_segment);
            }
            spool.set_len(0).and_then(|()| io::Seek::rewind(&mut &*spool)).map_err(unwritten)?;
        }
        self.memory.chain = chain;
        let is_forced = look == Look::Afresh;
        let mut first = Chain::default();
        for (path, Known { entry, .. }) in &self.memory.known {
            if matches!(entry, Entry::File { .. }) && !found.contains_key(path) {
                found.insert(path.clone(), Found::File(entry.size()));
            }
        }
        match self.extend(&mut first, tree.as_mut(), &found, spool, is_forced)? {
            Made::TooLarge => Err(self.too_large(bytes)),
            Made::Nothing { .. } => Ok(None),
            Made::Step(segment) => {
                self.memory.chain = Some(first);
                Ok(Some(segment))
            }
        }
    }

    fn survey(
        &mut self,
        tree: Option<&mut Tree>,
        mapped: &Mapped,
    ) -> Result<BTreeMap<Vec<u8>, Found>> {
        if !self.watch.as_mut().is_some_and(|watch| watch.take_news(&mut self.suspects)) {
            self.must_look_everywhere = true;
            // The workspace itself may have been replaced.
            self.watch = tree.as_ref().and_then(|_| Watch::new());
        }
        let Memory { known, partial, .. } = &mut self.memory;
        let Some(tree) = tree else {
            self.watch = None;
            return Ok(known.keys().map(|path| (path.clone(), Found::Gone)).collect());
        };
        let mut survey = Survey {
            tree,
            known,
            suspects: &self.suspects,
            mapped: &mapped.inodes,
            mounts: &self.mounts,
            partial,
            tracked: Tracked::default(),
            watch: &mut self.watch,
            found: BTreeMap::new(),
        };
        if self.must_look_everywhere || !survey.look_at_suspects()? {
            self.must_look_everywhere = true;
            survey.found.clear();
            survey.look_everywhere()?;
        }
        Ok(survey.found)
    }

    fn have_looked(&mut self) {
        self.suspects.clear();
        self.must_look_everywhere = false;
    }

    /// Gives the size of the workspace, unless it is too large to be covered.
    fn check_size(&self, found: &BTreeMap<Vec<u8>, Found>) -> Result<u64> {
        let mut bytes = self.memory.bytes;
        let mut entries = self.memory.known.len() as u64;
        for (path, found) in found {
            let known = self.memory.known.get(path);
            let size = if let Found::File(size) = found { *size } else { 0 };
            bytes =
                bytes.saturating_sub(known.map_or(0, |it| it.entry.size())).saturating_add(size);
            entries =
                entries + u64::from(!matches!(found, Found::Gone)) - u64::from(known.is_some());
        }
        match (bytes <= self.most_bytes, entries <= MOST_ENTRIES) {
            (true, true) => Ok(bytes),
            (false, _) => Err(self.too_large(bytes)),
            (_, false) => Err(too_many()),
        }
    }

    fn too_large(&self, bytes: u64) -> Error {
        let most = self.most_bytes >> 20;
        let hint = format!(
            "its files take {} MiB; move large ones out of it, or raise MAX_HISTORY_MIB",
            bytes.div_ceil(1 << 20)
        );
        Error::new(format_args!("the workspace is over the cap of {most} MiB"), hint)
    }

    fn has_room(&self, chain: &Chain) -> bool {
        let room = self.most_bytes.saturating_sub(chain.first_bytes);
        chain.steps < self.most_steps && chain.bytes - chain.first_bytes <= room / PARTS
    }

    /// Adds a step to `chain`, which stays as it was unless that is made.
    fn extend(
        &mut self,
        chain: &mut Chain,
        tree: Option<&mut Tree>,
        found: &BTreeMap<Vec<u8>, Found>,
        spool: &File,
        is_forced: bool,
    ) -> Result<Made> {
        let mut writer = Writer { memory: &mut self.memory, most_bytes: self.most_bytes };
        let made = writer.extend(chain, tree, found, spool, is_forced);
        if !matches!(made, Ok(Made::Step(_))) {
            chain.places.retain(|_, place| place.start < chain.content_end);
        }
        match &made {
            Ok(Made::Step(_)) => self.have_looked(),
            Ok(Made::Nothing { waiting }) => {
                self.have_looked();
                self.suspects.clone_from(waiting);
            }
            Ok(Made::TooLarge) | Err(_) => {}
        }
        made
    }
}

/// A workspace that has been deleted counts as empty.
fn is_empty(root: &Path) -> bool {
    match root.read_dir() {
        Ok(mut entries) => entries.next().is_none(),
        Err(cause) => cause.kind() == ErrorKind::NotFound,
    }
}
