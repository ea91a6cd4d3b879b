//! Takes the place of `watch.rs` on a system with no inotify, where a watch can't be made.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

pub(crate) enum Watch {}

impl Watch {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn add(&mut self, _: &Path, _: &[u8]) -> bool {
        match *self {}
    }

    pub fn folder_count(&self) -> usize {
        match *self {}
    }

    pub fn wait(&self, _: Duration) -> bool {
        match *self {}
    }

    pub fn take_news(&mut self, _: &mut BTreeSet<Vec<u8>>) -> bool {
        match *self {}
    }
}
