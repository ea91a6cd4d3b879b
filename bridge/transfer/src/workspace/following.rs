//! Merges a folder's edits into the workspace as they are saved.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use super::handle::Workspace;
use super::listing::{has_git, split};
use super::record::Record;
use super::report::Plan;
use crate::error::Result;
use crate::trail::as_path;
use crate::watch::Watch;

/// How soon a stop is noticed.
const STOP_CHECK: Duration = Duration::from_millis(100);
/// Where the kernel tells nothing, and after a failure, the whole folder is read this often.
const POLL: Duration = Duration::from_secs(1);
/// An editor saves in several steps. They are taken for done after this much quiet,
const QUIET: Duration = Duration::from_millis(2);
/// or after this long.
const LONGEST_BURST: Duration = Duration::from_millis(100);

type Paths = BTreeSet<Vec<u8>>;

/// What is known of the folder between merges.
struct Follower<'a> {
    folder: &'a Path,
    watch: Option<Watch>,
    sent: Paths,
    /// Paths that are there, and that a merge of everything has passed over. A log may change all the time.
    ignored: Paths,
}

impl Workspace<'_> {
    /// Goes on merging `folder` into the workspace until it is stopped. `tell` hears of each merge.
    pub fn follow(&self, folder: &Path, tell: &mut dyn FnMut(Result<Plan>)) -> Result<()> {
        let mut follower =
            Follower { folder, watch: Watch::new(), sent: Paths::new(), ignored: Paths::new() };
        let mut changed = None::<Paths>;
        while !self.sandbox.is_stopped() {
            let quick =
                changed.as_ref().and_then(|paths| self.merge_files(folder, paths).transpose());
            let mut has_new_folders = false;
            let merged = quick.unwrap_or_else(|| {
                let plan = self.merge(folder, &mut |_| {})?;
                has_new_folders = follower.learn(&Record::load(self.place)?, changed.take());
                Ok(plan)
            });
            let has_failed = merged.is_err();
            if !self.sandbox.is_stopped() {
                tell(merged);
            }
            changed = match has_new_folders {
                // A file may have been saved there before the folder was watched.
                true => None,
                false => follower.wait(has_failed, &|| self.sandbox.is_stopped()),
            };
        }
        Ok(())
    }
}

impl Follower<'_> {
    /// Watches each folder that has been sent, and says whether any is new.
    fn learn(&mut self, record: &Record, changed: Option<Paths>) -> bool {
        let is_there = |path: &Vec<u8>| self.folder.join(as_path(path)).symlink_metadata().is_ok();
        let passed_over = changed.iter().flatten().filter(|path| !record.sent.contains_key(*path));
        self.ignored.extend(passed_over.filter(|path| is_there(path)).cloned());
        self.ignored.retain(|path| !record.sent.contains_key(path));
        self.sent = record.sent.keys().cloned().collect();
        let Some(watch) = &mut self.watch else { return false };
        let before = watch.folder_count();
        let folders = record.sent.iter().filter(|(_, state)| state.is_folder());
        let mut folders = folders.map(|(path, _)| &path[..]).chain([&b""[..]]);
        if folders.all(|path| watch.add(&self.folder.join(as_path(path)), path)) {
            return watch.folder_count() > before;
        }
        self.watch = None;
        false
    }

    /// The paths that have changed; none if any may have.
    fn wait(&mut self, has_failed: bool, is_stopped: &dyn Fn() -> bool) -> Option<Paths> {
        let Some(watch) = self.watch.as_mut().filter(|_| !has_failed) else {
            std::thread::sleep(POLL);
            return None;
        };
        let mut changed = Paths::new();
        while changed.is_empty() && !is_stopped() {
            if !watch.wait(STOP_CHECK) {
                continue;
            }
            let began = Instant::now();
            let mut is_whole = watch.take_news(&mut changed);
            while began.elapsed() < LONGEST_BURST && watch.wait(QUIET) {
                is_whole &= watch.take_news(&mut changed);
            }
            if !is_whole || changed.iter().any(|path| split(path).1 == b".gitignore") {
                self.ignored.clear();
                return None;
            }
            // An editor's own files come and go.
            let is_there = |path: &[u8]| self.folder.join(as_path(path)).symlink_metadata().is_ok();
            changed.retain(|path| {
                self.sent.contains(path)
                    || !has_git(path) && !self.ignored.contains(path) && is_there(path)
            });
        }
        Some(changed)
    }
}
