//! A workspace with its recorder, and logs in memory.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bridge_transfer::history::{
    Logs, Look, Past, Point, Recorded, Recorder, Restored, Segment, restore,
};
use bridge_transfer::{Conversation, Error, Sandbox, Workspace};
use tempfile::TempDir;

/// Each chain's listings and contents.
#[derive(Clone, Default)]
pub struct Kept(pub Vec<[Vec<u8>; 2]>);

impl Kept {
    fn read(&self, chain: u64, log: usize, range: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.0[chain as usize][log][range.start as usize..range.end as usize].to_vec())
    }
}

impl Logs for Kept {
    fn listings(&self, chain: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.read(chain, 0, range)
    }

    fn contents(&self, chain: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.read(chain, 1, range)
    }
}

struct Restorer;

impl Sandbox for Restorer {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        let (input, mut to_input) = io::pipe().unwrap();
        let (mut from_output, output) = io::pipe().unwrap();
        std::thread::scope(move |scope| {
            scope.spawn(move || restore(input, output));
            conversation(&mut from_output, &mut to_input)
        })
    }
}

pub struct Desk {
    pub folder: TempDir,
    pub root: PathBuf,
    pub recorder: Recorder,
    pub logs: Kept,
    pub points: Vec<Point>,
    limits: (u64, u64),
}

impl Desk {
    pub fn new() -> Self {
        Self::within(1 << 30, 1_000)
    }

    pub fn within(most_bytes: u64, most_steps: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("workspace");
        fs::create_dir(&root).unwrap();
        let recorder = Recorder::new(&root, &["mounted".into()], most_bytes, most_steps);
        Self {
            folder,
            root,
            recorder,
            logs: Kept::default(),
            points: Vec::new(),
            limits: (most_bytes, most_steps),
        }
    }

    /// As a sleep and a wake do.
    pub fn start_again(&mut self) {
        let file = self.folder.path().join("memory");
        self.recorder.save(&file, b"note").unwrap();
        self.recorder =
            Recorder::new(&self.root, &["mounted".into()], self.limits.0, self.limits.1);
        assert_eq!(self.recorder.load(&file, |note| Some(note.to_vec())).unwrap(), b"note");
    }

    pub fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.root).env("HOME", self.folder.path());
        assert!(shell.status().unwrap().success(), "{script}");
    }

    /// As a runner does, it looks only if the recorder says that there may be a change.
    pub fn try_step(&mut self, look: Look) -> Result<Option<Segment>, Error> {
        if look == Look::Quick && !self.recorder.may_have_changed() {
            return Ok(None);
        }
        let mut spool = tempfile::tempfile().unwrap();
        let Some(segment) = self.recorder.step(&spool, look)? else { return Ok(None) };
        let mut bytes = Vec::new();
        spool.rewind().and_then(|()| spool.read_to_end(&mut bytes)).unwrap();
        assert_eq!(bytes.len() as u64, segment.content_bytes + segment.listing_bytes);
        self.logs.0.extend(segment.begins_chain.then(Default::default));
        let chain = self.logs.0.len() - 1;
        let [listings, contents] = &mut self.logs.0[chain];
        listings.extend(bytes.split_off(segment.content_bytes as usize));
        contents.extend(bytes);
        let [listing_end, content_end] = [listings, contents].map(|log| log.len() as u64);
        assert!(listing_end + content_end <= self.limits.0, "a chain is over the cap");
        self.points.push(Point { chain: chain as u64, listing_end, content_end });
        Ok(Some(segment))
    }

    pub fn after(&mut self, script: &str) -> Option<Segment> {
        self.sh(script);
        self.try_step(Look::Quick).unwrap()
    }

    /// Puts the workspace back to one of `points`, and records that.
    pub fn go_back(&mut self, step: usize) -> Restored {
        let read = |point: &Point| Recorded::read(&self.logs, *point).unwrap();
        let present = read(self.points.last().unwrap());
        let state = &self.folder.path().join("state");
        let place = &state.join("record");
        let workspace =
            Workspace { sandbox: &Restorer, root: &self.root, state, place, keeps_contents: false };
        let restored =
            workspace.restore(&present, &read(&self.points[step]), &self.logs, &Past::default());
        self.try_step(Look::Quick).unwrap();
        restored.unwrap()
    }
}

/// Each path's type and mode, and its content or its link's text.
pub fn picture(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut found = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match metadata.file_type() {
                kind if kind.is_symlink() => {
                    path.read_link().unwrap().into_os_string().into_encoded_bytes()
                }
                kind if kind.is_file() => fs::read(&path).unwrap(),
                _ => Vec::new(),
            };
            found.insert(path.strip_prefix(root).unwrap().into(), (metadata.mode(), content));
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}
