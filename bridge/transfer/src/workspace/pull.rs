//! Brings the sandbox's changes into a folder.

use std::collections::HashMap;
use std::path::Path;

use super::handle::Workspace;
use super::last_pull::{LastPull, Steps};
use super::lines::is_small_file;
use super::listing::Listing;
use super::merge::Merge;
use super::overwritten;
use super::proposal::{Proposal, Purpose};
use super::report::Pulled;
use super::results::Results;
use super::selection::Selection;
use super::tree::Tree;
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::links::ForeignLinks;
use crate::trail::as_bytes;
use crate::turn::Turn;

impl Workspace<'_> {
    /// What [`pull`](Self::pull) would do. It changes nothing.
    pub fn plan_pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        let (_lock, record) = self.open_present_record()?;
        let tree = self.open_target(folder)?;
        Ok(self.propose(record, Some(tree), selection, Purpose::List)?.forecast())
    }

    /// Merges what is selected into `folder`, against what a sync sent from there.
    pub fn pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        let (_lock, record) = self.open_present_record()?;
        let tree = self.open_target(folder)?;
        let mut proposal = self.propose(record, Some(tree), selection, Purpose::Pull)?;
        let is_synced = proposal.is_synced();
        if is_synced && self.keeps_contents {
            // Without them, the next edits of both sides clash where they could have merged.
            let _ = self.keep_fetched(&mut proposal);
        }
        let (planned, saves) = proposal.planned_steps();
        let Proposal { tree, mut record, changes, stage, mut report, .. } = proposal;
        let mut tree = tree.ok_or_else(Error::stopped)?;
        let _turn = Turn::take(&[&tree.root], &|| self.sandbox.is_stopped())?;
        Scratch::remove_abandoned(&tree.root);
        // Another pull may have had its turn since these were read.
        let mut results = Results::load(self.state, &tree.root)?;
        let given = record.pulled.entry(as_bytes(&tree.root).into()).or_default();
        let saved = saves.then(|| overwritten::new_folder(self.state)).transpose()?;
        let mut last = LastPull {
            place: self.place.into(),
            synced_at: record.synced_at,
            saved_in: saved.as_ref().map(|saved| saved.root.clone()),
            given_before: given.clone(),
            steps: planned,
        };
        // So that a pull which is killed half-way can be taken back too.
        last.save(self.state, &tree.root)?;
        let unused = &mut Listing::new();
        let mut steps = Steps::default();
        let merged = Merge {
            state: self.state,
            saved,
            given,
            merged: if is_synced { &mut record.merged } else { unused },
            steps: &mut steps,
            tree: &mut tree,
            changes: &changes,
            stage: stage.as_ref(),
            links: Some(ForeignLinks::load(self.state)?),
            results: &mut results,
            report: &mut report,
            folders: HashMap::new(),
        }
        .run();
        last.saved_in = report.saved_in.clone();
        last.steps = steps;
        let noted =
            record.save(self.place).and(results.save()).and(last.save(self.state, &tree.root));
        merged.and(noted).map(|()| report)
    }

    pub(super) fn open_target(&self, folder: &Path) -> Result<Tree> {
        ForeignLinks::load(self.state)?.check_source(folder)?;
        Tree::open(folder)
    }

    /// Keeps the content of the fetched files that a later pull may need as its base.
    fn keep_fetched(&self, Proposal { record, changes, stage, .. }: &mut Proposal) -> Result<()> {
        let Some(stage) = stage else { return Ok(()) };
        let stage = &mut Tree::open(&stage.path)?;
        let work = changes.values().filter(|change| !change.returns);
        let staged = work.filter_map(|change| change.staged.as_ref().zip(change.theirs.as_ref()));
        let small = staged.filter(|(_, state)| is_small_file(state));
        record.contents.append(self.place, |kept| kept.add(stage, small))?
    }
}
