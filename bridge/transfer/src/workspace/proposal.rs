//! The one list of changes that a pull carries out, and that `diff` shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::path::Path;

use super::client::Client;
use super::found::Found;
use super::handle::{Workspace, total_size};
use super::landing::names_beside;
use super::last_pull::Steps;
use super::lines;
use super::listing::{Listing, State, outermost, split, steps, to_path};
use super::record::Record;
use super::report::{Clash, Pulled};
use super::results::Results;
use super::selection::Selection;
use super::tree::Tree;
use super::verdict::{Change, Verdict};
use super::versions::{has_copy, place_of};
use super::wanted::Wanted;
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::mapping::Meter;
use crate::trail::{as_bytes, join};

/// What the changes are wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose<'a> {
    Pull,
    /// To list them, which needs only the files whose lines may merge.
    List,
    /// To show them, in this folder.
    Show(&'a Path),
}

pub(super) struct Proposal {
    /// The folder; none if it has gone, and is taken to be as it was sent.
    pub tree: Option<Tree>,
    folder: Vec<u8>,
    pub record: Record,
    results: Results,
    pub changes: BTreeMap<Vec<u8>, Change>,
    /// It has the fetched files, and the merged ones.
    pub stage: Option<Scratch>,
    /// All that is to be said, but for what is done at each of the changes.
    pub report: Pulled,
}

impl Workspace<'_> {
    /// All files are fetched here, so that a pull that is cut short changes nothing.
    pub(super) fn propose(
        &self,
        record: Record,
        tree: Option<Tree>,
        selection: &Selection,
        purpose: Purpose,
    ) -> Result<Proposal> {
        let folder = tree.as_ref().map_or(record.folder.clone(), |it| as_bytes(&it.root).into());
        let mut proposal = Proposal {
            results: Results::load(self.state, &to_path(&folder))?,
            tree,
            folder,
            record,
            changes: BTreeMap::new(),
            stage: None,
            report: Pulled::default(),
        };
        self.review(|client| {
            let Proposal { record, folder, .. } = &mut proposal;
            let omissions = record.omissions();
            let found = Found::survey(client, record, selection, omissions, folder)?;
            proposal.compare(&found, selection.is_again)?;
            let files = proposal.files_for(purpose);
            let report = &mut |step| self.sandbox.progress(step);
            let meter = &mut Meter::start(total_size(files.values()), report);
            proposal.fetch(client, files, purpose, meter)
        })?;
        proposal.merge_lines(self.place)?;
        Ok(proposal)
    }
}

impl Proposal {
    pub fn is_synced(&self) -> bool {
        self.record.folder == self.folder
    }

    /// What is to be done at each path, if the folder stays as it was when it was compared.
    pub fn verdicts(&self) -> impl Iterator<Item = (&Vec<u8>, &Change, Verdict)> {
        self.changes
            .iter()
            .map(|(path, it)| (path, it, it.judge(path, it.ours.as_ref(), &self.results)))
    }

    /// What a pull is about to do to files and links, and whether it will save any.
    pub fn planned_steps(&self) -> (Steps, bool) {
        let mut steps = Steps::default();
        let mut saves = false;
        for (path, change, verdict) in self.verdicts() {
            let after = match (verdict, &change.merged) {
                (Verdict::MergeLines, Some((merged, _))) => Some(merged.clone()),
                (Verdict::Take, _) => change.theirs.clone(),
                _ => continue,
            };
            saves |= change.ours.as_ref().is_some_and(|ours| change.saves(ours));
            steps.note(path, change.ours.clone(), after);
        }
        (steps, saves)
    }

    /// The report of a pull that has yet to be made.
    pub fn forecast(&self) -> Pulled {
        let mut report = self.report.clone();
        for (path, change, verdict) in self.verdicts() {
            let odd_mode = self.mode_beyond_patch(path, change, &verdict);
            report.beyond_patch.extend(odd_mode.map(|mode| (to_path(path), mode)));
            let is_leaf = |state: &Option<State>| state.as_ref().is_some_and(State::is_leaf);
            match (verdict, is_leaf(&change.ours), is_leaf(&change.theirs)) {
                (Verdict::Agreed, ..) => {}
                (Verdict::MergeLines, ..) => report.merged.push(to_path(path)),
                (Verdict::Take, true, true) => report.updated.push(to_path(path)),
                (Verdict::Take, false, _) => report.added.push(to_path(path)),
                (Verdict::Take, true, false) => report.deleted.push(to_path(path)),
                (Verdict::Clash, _, has_theirs) => {
                    let (above, name) = split(path);
                    let beside = names_beside(name).next().filter(|_| has_theirs);
                    let beside = beside.map(|name| to_path(&join(above, &name)));
                    report.clashes.push(Clash { path: to_path(path), beside });
                }
            }
        }
        report.clashes.sort_by(|one, other| one.path.cmp(&other.path));
        report.clashes.dedup_by(|one, other| one.path == other.path);
        report
    }

    fn mode_beyond_patch(&self, path: &[u8], change: &Change, verdict: &Verdict) -> Option<u32> {
        let after = change.merged.as_ref().map(|(state, _)| state).or(change.theirs.as_ref())?;
        match (after, &change.ours, verdict) {
            (State::Folder(mode), None, _) => {
                let inside = [path, b"/"].concat();
                let next = self.changes.range(inside.clone()..).next();
                next.is_none_or(|(other, _)| !other.starts_with(&inside)).then_some(mode.0)
            }
            (_, _, Verdict::Agreed | Verdict::Clash) => None,
            (&State::File { mode, .. }, Some(State::File { mode: before, .. }), _) => {
                Some(mode).filter(|mode| (mode ^ before) & !0o111 != 0)
            }
            (&State::File { mode, .. }, ..) => Some(mode).filter(|mode| mode & 0o646 != 0o644),
            _ => None,
        }
    }

    fn ours(&mut self, path: &[u8]) -> Result<Option<State>> {
        match &mut self.tree {
            Some(tree) => tree.state(path),
            None => Ok(self.record.sent.get(path).cloned()),
        }
    }

    /// Whether the folder is back to what was sent at `path`, with nothing of its own in the way.
    fn is_as_sent(&mut self, path: &[u8], ours: Option<&State>) -> Result<bool> {
        for step in steps(split(path).0) {
            if let Some(leaf) = self.ours(step)?.filter(State::is_leaf)
                && self.record.sent.get(step) != Some(&leaf)
            {
                return Ok(false);
            }
        }
        let sent = self.record.sent.get(path);
        // Git puts no empty folder back.
        Ok(ours == sent || ours.is_none() && sent.is_some_and(State::is_folder))
    }

    fn compare(&mut self, found: &Found, is_again: bool) -> Result<()> {
        let is_synced = self.is_synced();
        let Record { sent, pulled, .. } = &self.record;
        let is_sent = |path: &[u8]| is_synced && sent.contains_key(path);
        let mut bases = self.record.base(&self.folder, |_| true);
        bases.retain(|path, state| found.covers(path, state, sent.contains_key(path)));
        let given = pulled.get(&self.folder).cloned().unwrap_or_default();
        let is_restorable = |path: &&Vec<u8>| {
            is_sent(path) && sent.get(*path).is_some_and(|state| found.covers(path, state, true))
        };
        let paths =
            bases.keys().chain(found.listing.keys()).chain(given.keys().filter(is_restorable));
        let paths: BTreeSet<_> = paths.collect();
        self.changes.clear();
        self.report = Pulled {
            git_left_out: found.gits.iter().map(|path| to_path(path)).collect(),
            ignored_left_out: outermost(&found.left_out),
            unreadable: outermost(&found.unreadable),
            unmatched: found.unmatched(&bases),
            synced_elsewhere: (!is_synced && !self.record.folder.is_empty())
                .then(|| to_path(&self.record.folder)),
            ..Pulled::default()
        };
        let mut unreadable_here = BTreeSet::new();
        for path in paths {
            let base = bases.get(path);
            let theirs = found.listing.get(path);
            let sent = self.record.sent.get(path).filter(|_| is_synced).cloned();
            let was_given = given.contains_key(path);
            if theirs == Some(&State::Other) || base == theirs && sent.is_some() && !was_given {
                continue;
            }
            let ours = self.ours(path)?;
            if ours.as_ref().is_some_and(State::is_unreadable) {
                unreadable_here.insert(path.clone());
                continue;
            }
            let is_folder = theirs.or(base).is_some_and(State::is_folder);
            let is_result = || sent.is_none() && found.omission_of(path, is_folder).is_some();
            let starts_anew =
                was_given && (is_again || is_synced && self.is_as_sent(path, ours.as_ref())?);
            let time = if is_synced { self.record.synced_at } else { u64::MAX };
            let change = Change {
                result_before: sent.is_none().then_some(time),
                returns: !is_synced || is_result(),
                base: if starts_anew { sent } else { base.cloned() },
                theirs: theirs.cloned(),
                ours,
                ..Change::default()
            };
            let is_settled = base == theirs && change.base == change.theirs;
            if is_settled
                && change.judge(path, change.ours.as_ref(), &self.results) == Verdict::Agreed
            {
                self.note_earlier_pull(path, &change)?;
            } else {
                self.changes.insert(path.clone(), change);
            }
        }
        self.report.unreadable_here = outermost(&unreadable_here);
        Ok(())
    }

    /// Says what has become of a version that was pulled before.
    fn note_earlier_pull(&mut self, path: &[u8], change: &Change) -> Result<()> {
        let theirs =
            change.theirs.as_ref().filter(|it| it.is_leaf() && change.ours != change.theirs);
        let is_changed = |theirs: &&State| self.record.sent.get(path) != Some(theirs);
        let (Some(tree), Some(theirs)) = (&mut self.tree, theirs.filter(is_changed)) else {
            return Ok(());
        };
        match place_of(tree, path, theirs)? {
            Some(beside) => self.report.clashes.push(Clash::beside(path, &beside)),
            None if has_copy(tree, path, theirs, self.record.merged.get(path)) => {}
            None => self.report.changed_since.push(to_path(path)),
        }
        Ok(())
    }

    fn files_for(&self, purpose: Purpose) -> Listing {
        let needed = self.verdicts().filter(|(_, change, verdict)| match purpose {
            Purpose::List => *verdict == Verdict::Clash && lines::may_merge(change),
            _ => *verdict != Verdict::Agreed,
        });
        let files =
            needed.filter_map(|(path, change, _)| Some((path.clone(), change.theirs.clone()?)));
        files.filter(|(_, state)| state.content().is_some()).collect()
    }

    fn fetch(
        &mut self,
        client: &mut Client,
        files: Listing,
        purpose: Purpose,
        meter: &mut Meter,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let elsewhere = || Scratch::within(&std::env::temp_dir());
        let stage = match (purpose, &self.tree) {
            (Purpose::Show(folder), _) => Scratch::within(folder)?,
            // Within the folder, a file is most likely on its own disk already.
            (Purpose::Pull, Some(tree)) => Scratch::within(&tree.root).or_else(|_| elsewhere())?,
            _ => elsewhere()?,
        };
        // Git passes over the stage, even if this process is killed and leaves it.
        let _ = std::fs::write(stage.path.join(".gitignore"), "*");
        let home = self.tree.as_ref().map_or(&stage.path, |tree| &tree.root);
        let known = files
            .keys()
            .filter_map(|path| Some((path.clone(), self.changes.get(path)?.base.clone()?)));
        let known = known.collect();
        let mut wanted = Wanted::new(files, home, &known, client.format)?;
        let mut staged = HashMap::<Vec<u8>, _>::new();
        let fetched = client.fetch(&mut wanted, meter, |path| {
            let name = staged.len().to_string().into_bytes();
            staged.insert(path.into(), name.clone());
            Ok((stage.folder.clone(), name))
        });
        if fetched.as_ref().is_err_and(Error::is_interruption) {
            for (path, name) in &staged {
                wanted.bases.partials.keep(stage.folder.as_fd(), name, path);
            }
        }
        let mut fetched = fetched?;
        self.stage = Some(stage);
        for path in wanted.files.keys() {
            match (fetched.remove(path), self.changes.get_mut(path)) {
                (Some(state), Some(change)) => {
                    change.theirs = Some(state);
                    change.staged = staged.remove(path);
                }
                _ => {
                    self.changes.remove(path);
                    self.report.unreadable.push(to_path(path));
                }
            }
        }
        Ok(())
    }

    fn merge_lines(&mut self, place: &Path) -> Result<()> {
        let Some(stage) = self.stage.as_ref().filter(|_| self.is_synced()) else { return Ok(()) };
        let stage = &mut Tree::open(&stage.path)?;
        for (path, change) in &mut self.changes {
            let verdict = change.judge(path, change.ours.as_ref(), &self.results);
            if verdict == Verdict::Clash && lines::may_merge(change) {
                change.merged = lines::merge(&self.record, place, stage, path, change)?;
            }
        }
        Ok(())
    }
}
