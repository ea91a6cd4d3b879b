//! The kernel's word on which paths of a workspace have changed.

use std::collections::{BTreeSet, HashMap};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::{Errno, ioctl_fionread};

use crate::trail::join;

/// A write through a memory map shows only as the closing of its file.
const EVENTS: WatchFlags = WatchFlags::ATTRIB
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::DONT_FOLLOW)
    .union(WatchFlags::EXCL_UNLINK)
    .union(WatchFlags::ONLYDIR);

pub(crate) struct Watch {
    events: OwnedFd,
    folders: HashMap<i32, Vec<u8>>,
}

impl Watch {
    pub fn new() -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { events, folders: HashMap::new() })
    }

    /// Watches the folder that is at `place`, and at `path` in the workspace. False if the kernel
    /// has no room for that. One that has just gone, or been closed, shows in the folder above.
    pub fn add(&mut self, place: &Path, path: &[u8]) -> bool {
        match inotify::add_watch(&self.events, place, EVENTS) {
            Ok(number) => {
                self.folders.insert(number, path.into());
                true
            }
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => !path.is_empty(),
            Err(_) => false,
        }
    }

    pub fn folder_count(&self) -> usize {
        self.folders.len()
    }

    /// Waits for news, and says whether any came in time.
    pub fn wait(&self, limit: Duration) -> bool {
        let events = &mut [PollFd::new(&self.events, PollFlags::IN)];
        poll(events, limit.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
    }

    pub fn has_news(&self) -> bool {
        ioctl_fionread(&self.events) != Ok(0)
    }

    /// Adds the paths that have changed since the last call. False if some may be missing.
    pub fn take_news(&mut self, changed: &mut BTreeSet<Vec<u8>>) -> bool {
        let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
        let mut reader = Reader::new(&self.events, &mut buffer);
        let mut is_whole = true;
        // A program that never stops writing must not keep this from ending.
        let mut reads_left = ioctl_fionread(&self.events).unwrap_or(0) / (32 << 10) + 1;
        loop {
            if reader.is_buffer_empty() {
                let Some(fewer) = reads_left.checked_sub(1) else { return is_whole };
                reads_left = fewer;
            }
            let event = match reader.next() {
                Ok(event) => event,
                Err(error) => return is_whole && error == Errno::AGAIN,
            };
            match (self.folders.get(&event.wd()), event.file_name()) {
                (Some(folder), Some(name)) => _ = changed.insert(join(folder, name.to_bytes())),
                (Some(folder), None) => is_whole &= !folder.is_empty(),
                (None, _) => is_whole &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW),
            }
            if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
        }
    }
}
