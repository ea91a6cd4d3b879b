//! What the folder takes from a sandbox by way of git is something that the two sides have in common.
//!
//! Otherwise a merged commit would pass for the user's own edit, and undo what the sandbox did after it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use super::commits::{Taken, ask, newly_taken, read_commits};
use super::handle::{Workspace, link_in};
use super::lines::is_small_file;
use super::listing::{FolderMode, State, holders};
use super::record::{Record, set};
use super::tree::Tree;
use super::versions::write_old;
use crate::draft::Scratch;
use crate::error::Result;
use crate::trail::as_path;

/// The name of a version in its stage.
const STAGED: &[u8] = b"file";
const LINK_MODE: &str = "120000";
const PROGRAM_MODE: &str = "100755";

impl Workspace<'_> {
    /// Notes the commits of the sandbox's HEAD, which has been fetched to the ref `head` in `folder`.
    pub fn note_fetched(&self, folder: &Path, head: &str) -> Result<()> {
        if self.folder()?.as_deref() != Some(folder) {
            return Ok(());
        }
        let (_lock, mut record) = self.open_present_record()?;
        let Some(mut fetched) = read_commits(folder, head) else { return Ok(()) };
        let taken = record.fetched.versions.iter().filter(|it| it.is_taken);
        let taken = BTreeSet::from_iter(taken.map(|it| (&it.commit, &it.path)));
        for version in &mut fetched.versions {
            version.is_taken = taken.contains(&(&version.commit, &version.path));
        }
        fetched.branch = self.branch()?;
        record.fetched = fetched;
        record.save(self.place)
    }

    /// Brings the record up to date, for work that can't ask the sandbox about its files.
    pub fn note_taken(&self) -> Result<()> {
        self.open_present_record().map(drop)
    }

    /// As [`open_record`](Self::open_record), with all that the folder has taken by now.
    pub(super) fn open_present_record(&self) -> Result<(File, Record)> {
        let (lock, mut record) = self.open_record()?;
        let folder = as_path(&record.folder).to_owned();
        let Some(taken) = newly_taken(&folder, &mut record.fetched) else {
            return Ok((lock, record));
        };
        // On another branch the sandbox lacks those commits, without anyone having undone them.
        if !taken.is_empty() && self.branch()? == record.fetched.branch {
            let before = record.sent.clone();
            self.note_common(&mut record, taken)?;
            record.journal.note(record.fetched.at, &before, &record.sent);
        }
        record.save(self.place).map(|()| (lock, record))
    }

    fn branch(&self) -> Result<Option<State>> {
        self.review(|client| {
            client.survey_nothing()?;
            Ok(client.look(&[b".git/HEAD".into()].into())?.into_values().next())
        })
    }

    fn note_common(&self, record: &mut Record, taken: BTreeMap<String, Taken>) -> Result<()> {
        let here = &mut Tree::open(as_path(&record.folder))?;
        let scratch = Scratch::within(&std::env::temp_dir())?;
        let bases = record.base(&record.folder, |_| true);
        for (number, (name, Taken { blob, replaced, is_in_head })) in taken.iter().enumerate() {
            let path = name.as_bytes();
            let base = bases.get(path);
            let was_pulled =
                record.pulled.get(&record.folder).is_some_and(|it| it.contains_key(path));
            // The two sides have had this very file in common already, and it may be newer.
            if here.state(path)?.as_ref() == base && (was_pulled || *is_in_head) {
                continue;
            }
            let stage = &mut Tree::create(&scratch.path.join(number.to_string()))?;
            let mut state = None;
            if let Some((mode, id)) = blob.split_once(' ') {
                let read =
                    |id| ask(&here.root, &["cat-file", "--filters", &format!("--path={name}"), id]);
                let Some(mut content) = read(id) else { continue };
                if let Some(before) = read(replaced).filter(|_| mode != LINK_MODE) {
                    content = self.onto_sent(record, stage, path, [before, content])?;
                }
                state = write_version(stage, (mode, &content), base)?;
            }
            if self.keeps_contents {
                let name = STAGED.to_vec();
                let staged = state.iter().map(|state| (&name, state));
                record.contents.append(self.place, |kept| kept.add(stage, staged))??;
            }
            for holder in holders(path).filter(|holder| state.is_some() && !holder.is_empty()) {
                record.sent.entry(holder.into()).or_insert(State::Folder(FolderMode(0o755)));
            }
            set(&mut record.sent, path, state);
            record.pulled.values_mut().for_each(|given| drop(given.remove(path)));
            record.merged.remove(path);
        }
        Ok(())
    }

    /// The commits' change, laid over the file as it was sent, which may have had uncommitted edits. If
    /// the two clash, it is the commits' own version.
    fn onto_sent(
        &self,
        record: &Record,
        stage: &mut Tree,
        path: &[u8],
        [before, after]: [Vec<u8>; 2],
    ) -> Result<Vec<u8>> {
        let Some(sent) = record.sent.get(path).filter(|state| is_small_file(state)) else {
            return Ok(after);
        };
        let old = &mut Tree::create(&stage.path(b"old"))?;
        if !write_old(record, self.place, old, path, Some(sent))? {
            return Ok(after);
        }
        let written = fs::rename(old.path(path), stage.path(b"sent"))
            .and_then(|()| fs::write(stage.path(b"before"), before))
            .and_then(|()| fs::write(stage.path(b"after"), &after));
        stage.check("write", path, written)?;
        Ok(ask(&stage.root, &["merge-file", "--stdout", "sent", "before", "after"])
            .unwrap_or(after))
    }
}

/// Git keeps one bit of a mode. The others are most likely as they were.
fn write_version(
    stage: &mut Tree,
    (mode, content): (&str, &[u8]),
    base: Option<&State>,
) -> Result<Option<State>> {
    if mode == LINK_MODE {
        return link_in(stage, STAGED, content).and_then(|()| stage.state(STAGED));
    }
    stage.check("write", STAGED, fs::write(stage.path(STAGED), content))?;
    let is_program = mode == PROGRAM_MODE;
    let mode = match base {
        Some(&State::File { mode, .. }) if (mode & 0o100 != 0) == is_program => mode,
        _ if is_program => 0o755,
        _ => 0o644,
    };
    let content = stage.state(STAGED)?.and_then(|state| state.content());
    Ok(content.map(|(size, hash)| State::File { mode, size, hash }))
}
