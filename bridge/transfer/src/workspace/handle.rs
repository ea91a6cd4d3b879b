//! A sandbox's workspace together with this machine's record of it, and what all work on it shares.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::client::Client;
use super::listing::{Listing, State, is_within_any, split, to_path, unreadable_in};
use super::record::{self, Record};
use super::request::Scope;
use super::stored;
use super::tree::Tree;
use super::wanted::Wanted;
use crate::error::{Cause, Error, Result};
use crate::folder;
use crate::gitignore::Rules;
use crate::links::ForeignLinks;
use crate::mapping::Meter;
use crate::remove::remove_tree;
use crate::sandbox::Sandbox;
use crate::stream::version;
use crate::trail::{as_bytes, as_path};
use crate::turn::{try_lock, wait_for};

const RECORDS: &str = "leases";

pub struct Workspace<'a> {
    pub sandbox: &'a dyn Sandbox,
    /// The workspace's path in the sandbox.
    pub root: &'a Path,
    /// The folder on this machine for what all sandboxes' transfers must remember.
    pub state: &'a Path,
    /// The folder for this sandbox's record, which no other sandbox may ever be given.
    pub place: &'a Path,
    /// Whether the content of what is sent is kept, which a merge of lines needs.
    pub keeps_contents: bool,
}

impl Workspace<'_> {
    /// The usual [`place`](Self::place) for the sandbox that `key` stands for.
    pub fn place_for(state: &Path, key: &[u8]) -> PathBuf {
        state.join(format!("{RECORDS}/{:032x}", twox_hash::XxHash3_128::oneshot(key)))
    }

    /// Deletes the record at `place`, and the content kept with it.
    pub fn forget(place: &Path) -> Result<()> {
        remove_tree(place).map_err(|cause| Error::file("delete", place, cause))
    }

    /// The real path of the folder that was last synced, if any was.
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        let folder = Record::load_folder(self.place)?;
        Ok((!folder.is_empty()).then(|| to_path(&folder)))
    }

    /// Takes `folder` for the one that was synced, which has been moved there.
    pub fn follow_folder(&self, folder: &Path) -> Result<()> {
        let (_lock, mut record) = self.open_record()?;
        let folder = as_bytes(&Tree::open(folder)?.root).to_vec();
        if record.folder.is_empty() || record.folder == folder {
            return Ok(());
        }
        let given = record.pulled.remove(&record.folder);
        record.pulled.insert(folder.clone(), given.unwrap_or_default());
        record.folder = folder;
        record.save(self.place)
    }

    /// Waits until no other process uses the record. It is ours while the file is open.
    pub(crate) fn open_record(&self) -> Result<(File, Record)> {
        if !self.place.exists() {
            stored::unused(&self.state.join(RECORDS)).for_each(|place| keep_only_record(&place));
            folder::make_private(self.place)?;
        }
        Ok((lock_record(self.place, &|| self.sandbox.is_stopped())?, Record::load(self.place)?))
    }

    pub(super) fn talk<T>(&self, work: impl FnMut(&mut Client) -> Result<T>) -> Result<T> {
        Client::talk(self.sandbox, self.root, version::WORKSPACE, work)
    }

    /// The same, for work that must miss no change. A sleeper may wake with a runner that has no
    /// review, and lists more than it need.
    pub(super) fn review<T>(&self, mut work: impl FnMut(&mut Client) -> Result<T>) -> Result<T> {
        match Client::talk(self.sandbox, self.root, version::REVIEW, &mut work) {
            Err(error) if error.cause == Cause::OtherVersion => self.talk(work),
            result => result,
        }
    }

    /// Makes `folder` hold the sandbox's files and links of `listing`, and nothing else.
    pub(super) fn write_files(
        &self,
        client: &mut Client,
        record: &Record,
        listing: Listing,
        folder: &Path,
    ) -> Result<()> {
        // An earlier attempt may have left files.
        Workspace::forget(folder)?;
        match self.save_copies(client, record, &listing, &mut Tree::create(folder)?)? {
            None => Ok(()),
            Some(path) => Err(unreadable(&path)),
        }
    }

    /// Writes the sandbox's files and links of `listing` into `tree`, and names the first that did
    /// not come. Large files are built from those that are still as `record` says they were sent.
    pub(super) fn save_copies(
        &self,
        client: &mut Client,
        record: &Record,
        listing: &Listing,
        tree: &mut Tree,
    ) -> Result<Option<Vec<u8>>> {
        let mut files = listing.clone();
        files.retain(|_, state| state.content().is_some());
        let home = Some(as_path(&record.folder)).filter(|folder| folder.is_dir());
        let mut wanted =
            Wanted::new(files, home.unwrap_or(&tree.root), &record.sent, client.format)?;
        let report = &mut |step| self.sandbox.progress(step);
        let meter = &mut Meter::start(total_size(listing.values()), report);
        let saved = client.fetch(&mut wanted, meter, |path| {
            Ok((tree.make_holder(path)?, split(path).1.into()))
        })?;
        let links = ForeignLinks::load(self.state)?;
        for (path, state) in listing {
            if let State::Link(text) = state {
                links.note(text)?;
                link_in(tree, path, text)?;
            }
        }
        Ok(wanted.files.into_keys().find(|path| !saved.contains_key(path)))
    }
}

pub(super) fn lock_record(place: &Path, is_stopped: &dyn Fn() -> bool) -> Result<File> {
    let path = place.join("lock");
    let failed = |cause| Error::file("lock", &path, cause);
    let lock = File::create(&path).map_err(failed)?;
    wait_for(is_stopped, || Ok(try_lock(&lock).map_err(failed)?.then_some(())))?;
    Ok(lock)
}

/// A record stays until it is forgotten, since its lease may sleep for any length of time. The kept
/// contents are far larger, and no work is lost without them.
fn keep_only_record(place: &Path) {
    let entries = fs::read_dir(place).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name() != record::FILE) {
        let _ = Workspace::forget(&entry.path());
    }
    // This fails if there is a record.
    let _ = fs::remove_dir(place);
}

/// What the workspace has that `rules` leave visible, and whatever it has of what the record and
/// `more` name, even if ignored. `record.hidden` learns which those are.
pub(super) fn survey_visible<'a>(
    client: &mut Client,
    record: &mut Record,
    rules: &Rules,
    more: impl IntoIterator<Item = &'a Vec<u8>>,
    ends_if_same: bool,
) -> Result<Listing> {
    let scope = Scope::Visible { rules: rules.clone(), hidden: record.hidden.clone() };
    let mut found = client.survey(scope, record.sent.clone(), ends_if_same)?;
    if client.has_hidden {
        let is_missing = |path: &&Vec<u8>| !found.contains_key(*path);
        let named = record.sent.keys().chain(record.pending.keys());
        let mut missing: BTreeSet<_> = named.filter(is_missing).cloned().collect();
        missing.extend(more.into_iter().filter(is_missing).cloned());
        let mut hidden = client.look(&missing)?;
        record.hidden.extend(hidden.keys().cloned());
        found.append(&mut hidden);
    }
    let unreadable = unreadable_in(&found);
    record.settle(&found, |path| !is_within_any(path, &unreadable));
    Ok(found)
}

pub(super) fn unreadable(path: &[u8]) -> Error {
    Error::new(
        format_args!("{} can't be read in the sandbox", as_path(path).display()),
        "check its mode there, and try again when nothing is deleting files",
    )
}

pub(super) fn total_size<'a>(states: impl Iterator<Item = &'a State>) -> u64 {
    states.map(State::size).fold(0, u64::saturating_add)
}

pub(super) fn link_in(tree: &mut Tree, path: &[u8], text: &[u8]) -> Result<()> {
    let made = rustix::fs::symlinkat(text, tree.make_holder(path)?, split(path).1);
    tree.check("make the link", path, made)
}
