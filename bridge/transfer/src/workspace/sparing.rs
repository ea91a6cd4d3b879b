//! What makes a sync a merge: the sandbox's own changes stay, and the folder's are laid over them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::client::Client;
use super::handle::{Workspace, total_size};
use super::lines;
use super::listing::{Changes, Listing, State, holders, is_within, to_path};
use super::overwritten::NAMED;
use super::plan::Local;
use super::record::Record;
use super::tree::Tree;
use super::verdict::Change;
use super::wanted::Wanted;
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::mapping::Meter;
use crate::trail::as_path;

/// The folder of a stage that has the merged files, each at its path.
const MERGED: &str = "merged";

/// The paths that a merge has taken out of a sync's changes.
#[derive(Default)]
pub(super) struct Spared {
    kept: Vec<PathBuf>,
    merged: Listing,
    stage: Option<Scratch>,
}

impl Spared {
    pub fn merged(&self) -> Vec<PathBuf> {
        self.merged.keys().map(|path| to_path(path)).collect()
    }

    pub fn all(&self) -> Vec<PathBuf> {
        let mut all = [self.kept.clone(), self.merged()].concat();
        all.sort();
        all
    }

    /// The record is to have the folder's versions, so that a pull finds the sandbox's lines new.
    pub fn put_merged(&self, client: &mut Client) -> Result<()> {
        let Some(stage) = &self.stage else { return Ok(()) };
        let tree = &mut Tree::open(&stage.path.join(MERGED))?;
        for (path, state) in &self.merged {
            client.put(tree, (path, state), false, &mut |_| {})?;
        }
        Ok(())
    }
}

impl Workspace<'_> {
    /// Leaves in `changes` only what overwrites no change of the sandbox's. It fails if the two sides
    /// clash anywhere.
    pub(super) fn spare(
        &self,
        client: &mut Client,
        (record, found): (&Record, &Listing),
        local: &mut Local,
        changes: &mut Changes,
    ) -> Result<Spared> {
        let given = record.pulled.get(&record.folder);
        let base_of = |path: &[u8]| match given.and_then(|given| given.get(path)) {
            Some(pulled) => pulled.as_ref(),
            None => record.sent.get(path),
        };
        let is_leaf = |state: Option<&State>| state.is_some_and(State::is_leaf);
        let mut kept = BTreeSet::new();
        let mut contested = Vec::new();
        for (path, ours) in changes.iter() {
            let base = base_of(path);
            let ours = ours.as_ref();
            let theirs = found.get(path);
            let content = ours.and_then(State::content);
            if theirs == base {
                continue;
            } else if ours == base || ours == record.sent.get(path) {
                kept.insert(path.clone());
            } else if !is_leaf(ours) && !is_leaf(theirs) {
                kept.extend(ours.is_none().then(|| path.clone()));
            } else if content.is_none() || content != theirs.and_then(State::content) {
                let [base, ours, theirs] = [base, ours, theirs].map(|state| state.cloned());
                contested.push((path.clone(), Change { base, ours, theirs, ..Change::default() }));
            }
        }
        let mut clashes = settle_folders(changes, found, &mut kept);
        let (lines_may_merge, others): (Vec<_>, Vec<_>) =
            contested.into_iter().partition(|(_, change)| lines::may_merge(change));
        clashes.extend(others.into_iter().map(|(path, _)| path));
        let mut spared = self.merge_lines(client, record, lines_may_merge, &mut clashes)?;
        if !clashes.is_empty() {
            return Err(clash(&clashes));
        }
        for path in kept.iter().chain(spared.merged.keys()) {
            changes.remove(path);
            local.touched.remove(path);
        }
        kept.retain(|path| is_leaf(found.get(path)) || is_leaf(local.listing.get(path)));
        spared.kept = kept.iter().map(|path| to_path(path)).collect();
        Ok(spared)
    }

    fn merge_lines(
        &self,
        client: &mut Client,
        record: &Record,
        contested: Vec<(Vec<u8>, Change)>,
        clashes: &mut BTreeSet<Vec<u8>>,
    ) -> Result<Spared> {
        if contested.is_empty() {
            return Ok(Spared::default());
        }
        let scratch = Scratch::within(&std::env::temp_dir())?;
        let theirs =
            contested.iter().filter_map(|(path, it)| Some((path.clone(), it.theirs.clone()?)));
        let files: Listing = theirs.collect();
        let report = &mut |step| self.sandbox.progress(step);
        let meter = &mut Meter::start(total_size(files.values()), report);
        let mut wanted = Wanted::new(files, &scratch.path, &Listing::new(), client.format)?;
        // They are in the order of their paths.
        let name_of = |path: &[u8]| contested.partition_point(|it| &it.0[..] < path).to_string();
        let mut fetched = client
            .fetch(&mut wanted, meter, |path| Ok((scratch.folder.clone(), name_of(path).into())))?;
        let stage = &mut Tree::open(&scratch.path)?;
        let results = &mut Tree::create(&scratch.path.join(MERGED))?;
        let mut merged = Listing::new();
        for (number, (path, change)) in contested.into_iter().enumerate() {
            let theirs = fetched.remove(&path);
            let staged = theirs.as_ref().map(|_| number.to_string().into());
            match lines::merge(
                record,
                self.place,
                stage,
                &path,
                &Change { theirs, staged, ..change },
            )? {
                Some((state, name)) => {
                    results.make_holder(&path)?;
                    let moved = fs::rename(stage.path(&name), results.path(&path));
                    results.check("write", &path, moved)?;
                    merged.insert(path, state);
                }
                None => _ = clashes.insert(path),
            }
        }
        Ok(Spared { kept: Vec::new(), merged, stage: Some(scratch) })
    }
}

/// Has a folder that the sandbox deleted made again if something is to go into it. Gives the paths at
/// which one side has a file, and the other a folder with changes in it.
fn settle_folders(
    changes: &Changes,
    found: &Listing,
    kept: &mut BTreeSet<Vec<u8>>,
) -> BTreeSet<Vec<u8>> {
    let mut clashes = BTreeSet::new();
    if kept.is_empty() {
        return clashes;
    }
    let mut made_again = Vec::new();
    for (path, state) in changes.iter().filter(|(path, _)| !kept.contains(*path)) {
        let Some(state) = state else { continue };
        for holder in holders(path).filter(|holder| kept.contains(*holder)) {
            match found.get(holder) {
                None => made_again.push(holder),
                Some(_) => _ = clashes.insert(holder.into()),
            }
        }
        let replaces_folder = state.is_leaf() && found.get(path).is_some_and(State::is_folder);
        if replaces_folder && kept.iter().any(|it| is_within(it, path) && found.contains_key(it)) {
            clashes.insert(path.clone());
        }
    }
    made_again.into_iter().for_each(|folder| _ = kept.remove(folder));
    clashes
}

fn clash(paths: &BTreeSet<Vec<u8>>) -> Error {
    let names = paths.iter().take(NAMED).map(|path| as_path(path).to_string_lossy());
    let names = Vec::from_iter(names).join(", ").replace(char::is_control, "?");
    let more = paths.len().checked_sub(NAMED).filter(|more| *more > 0);
    let more = more.map_or(String::new(), |more| format!(" and {more} more"));
    Error::new(
        format_args!(
            "nothing was sent, since your changes clash with the sandbox's in {names}{more}"
        ),
        "`host-harness pull` brings its versions here, for you to settle; `host-harness sync` saves them and sends yours",
    )
}
