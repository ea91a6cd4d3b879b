//! Brings the sandbox's changes into a folder. All files are fetched before any is touched, so a
//! pull that is cut short changes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::path::Path;

use super::client::Client;
use super::handle::{Workspace, total_size};
use super::listing::{Listing, State, steps, to_path};
use super::merge::{Change, Merge, Verdict, open_clashes};
use super::record::Record;
use super::report::Pulled;
use super::request::Scope;
use super::results::Results;
use super::selection::Selection;
use super::tree::Tree;
use super::walk::ignored_part;
use super::wanted::Wanted;
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::gitignore::Ignores;
use crate::index::Index;
use crate::links::ForeignLinks;
use crate::mapping::Meter;
use crate::trail::as_bytes;
use crate::turn::Turn;

struct Pull<'a> {
    selection: &'a Selection,
    tree: Tree,
    record: Record,
    results: Results,
    changes: BTreeMap<Vec<u8>, Change>,
    stage: Option<Scratch>,
    report: Pulled,
}

impl Workspace<'_> {
    /// Merges what is selected into `folder`, against what a sync sent from there.
    pub fn pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        let (_lock, record) = self.open_record()?;
        ForeignLinks::load(self.state)?.check_source(folder)?;
        let tree = Tree::open_indexed(folder)?;
        let mut pull = Pull {
            selection,
            results: Results::load(self.state, &tree.root)?,
            tree,
            record,
            changes: BTreeMap::new(),
            stage: None,
            report: Pulled::default(),
        };
        let followed = pull.followed();
        self.talk(|client| {
            pull.changes.clear();
            pull.report = Pulled::default();
            let theirs = pull.survey(client, followed.clone())?;
            let files = pull.compare(&theirs)?;
            // From here on, a file of the user's is read before it is replaced.
            pull.tree.index = Index::default();
            let report = &mut |step| self.sandbox.progress(step);
            let meter = &mut Meter::start(total_size(files.values()), report);
            pull.fetch(client, files, meter)
        })?;

        let _turn = Turn::take(&[&pull.tree.root], &|| self.sandbox.is_stopped())?;
        Scratch::remove_abandoned(&pull.tree.root);
        // Another pull may have had its turn since these were read.
        let mut results = Results::load(self.state, &pull.tree.root)?;
        let merged = Merge {
            state: self.state,
            saved: None,
            given: pull.record.pulled.entry(as_bytes(&pull.tree.root).into()).or_default(),
            tree: &mut pull.tree,
            changes: &pull.changes,
            stage: pull.stage.as_ref(),
            links: ForeignLinks::load(self.state)?,
            results: &mut results,
            report: &mut pull.report,
            folders: HashMap::new(),
        }
        .run();
        merged.and(pull.record.save(self.place)).and(results.save()).map(|()| pull.report)
    }
}

impl Pull<'_> {
    /// The links to follow on the way to the selection: as for `cp`, those that a pattern spells
    /// out, unless a sync sent them as links or they are part of another pattern.
    fn followed(&self) -> BTreeSet<Vec<u8>> {
        let mut followed = BTreeSet::new();
        for pattern in &self.selection.0 {
            let stays_link = |step: &&[u8]| {
                matches!(self.record.sent.get(*step), Some(State::Link(_)))
                    || self.selection.0.iter().any(|it| it.text != *step && it.selects(step))
            };
            let way = steps(pattern.fixed()).take_while(|step| !stays_link(step));
            followed.extend(way.map(Vec::from));
        }
        followed
    }

    fn covers(selection: &Selection, path: &[u8]) -> bool {
        selection.selects(path) && selection.unnamed_git(path).is_none()
    }

    fn base(&self) -> Listing {
        self.record.base(as_bytes(&self.tree.root), |path| Self::covers(self.selection, path))
    }

    /// What the sandbox has of the selection, and may write here.
    fn survey(&mut self, client: &mut Client, followed: BTreeSet<Vec<u8>>) -> Result<Listing> {
        let selection = self.selection;
        let scope = Scope::Selected { selection: selection.clone(), followed };
        let mut theirs = client.survey(scope, self.base(), false)?;
        theirs.retain(|path, _| selection.selects(path));
        let gits: BTreeSet<_> = theirs.keys().filter_map(|it| selection.unnamed_git(it)).collect();
        self.report.git_left_out = gits.into_iter().map(to_path).collect();
        theirs.retain(|path, _| Self::covers(selection, path));
        self.record.settle(&theirs, |path| Self::covers(selection, path));
        Ok(theirs)
    }

    /// Finds the changes, and gives the files whose content they need.
    fn compare(&mut self, theirs: &Listing) -> Result<Listing> {
        let base = self.base();
        let here = as_bytes(&self.tree.root).to_vec();
        let paths: BTreeSet<_> = base.keys().chain(theirs.keys()).collect();
        let patterns = self.selection.0.iter().filter(|pattern| !pattern.text.is_empty());
        let unmatched = patterns.filter(|pattern| {
            let gits = self.report.git_left_out.iter().map(|git| as_bytes(git));
            !paths.iter().map(|path| &path[..]).chain(gits).any(|path| pattern.selects(path))
        });
        self.report.unmatched = unmatched.map(|pattern| to_path(&pattern.text)).collect();

        let is_synced = self.record.folder == here;
        let is_elsewhere = !is_synced && !self.record.folder.is_empty();
        self.report.synced_elsewhere = is_elsewhere.then(|| to_path(&self.record.folder));
        let mut ignores = Ignores::nested(&self.record.rules);
        let mut files = Listing::new();
        // For each path in an ignored folder that was not asked for itself, that folder.
        let mut incidental = Vec::new();
        let mut own = BTreeSet::new();
        for path in paths {
            let base = base.get(path);
            let theirs = theirs.get(path);
            let is_sent = is_synced && self.record.sent.contains_key(path);
            if theirs == Some(&State::Other) || base == theirs && is_sent {
                continue;
            }
            let is_folder = theirs.or(base).is_some_and(State::is_folder);
            let ignored = match is_synced && !is_sent {
                true => ignored_part(&mut self.tree, &mut ignores, path, is_folder)?,
                false => None,
            };
            let time = if is_synced { self.record.synced_at } else { u64::MAX };
            let change = Change {
                base: base.cloned(),
                theirs: theirs.cloned(),
                result_before: (!is_sent).then_some(time),
                returns: !is_synced || ignored.is_some(),
                staged: None,
            };
            let folder = ignored.filter(|folder| {
                (is_folder || folder != path) && !self.selection.singles_out(path, folder)
            });
            if base == theirs && !change.returns || folder.is_some_and(|it| own.contains(it)) {
                continue;
            }
            let verdict = change.judge(path, self.tree.state(path)?.as_ref(), &self.results);
            if base == theirs && verdict == Verdict::Agreed {
                continue;
            }
            own.extend(folder.filter(|_| verdict == Verdict::Clash));
            incidental.extend(folder.map(|folder| (path, folder)));
            let file =
                theirs.filter(|state| verdict != Verdict::Agreed && state.content().is_some());
            files.extend(file.map(|state| (path.clone(), state.clone())));
            self.changes.insert(path.clone(), change);
        }
        // Half of the sandbox's build folder, mixed into the user's, would be of use to nobody.
        for (path, _) in incidental.into_iter().filter(|(_, folder)| own.contains(folder)) {
            self.changes.remove(path);
            files.remove(path);
        }
        self.report.ignored_left_out = own.into_iter().map(to_path).collect();
        if let Some(given) = self.record.pulled.get(&here) {
            self.report.clashes = open_clashes(&mut self.tree, theirs, given)?;
        }
        Ok(files)
    }

    fn fetch(&mut self, client: &mut Client, files: Listing, meter: &mut Meter) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // Within the folder, a file is most likely on its own disk already.
        let stage =
            Scratch::within(&self.tree.root).or_else(|_| Scratch::within(&std::env::temp_dir()))?;
        // Git passes over the stage, even if this process is killed and leaves it.
        let _ = std::fs::write(stage.path.join(".gitignore"), "*");
        let mut wanted = Wanted::new(files, &self.tree.root, &self.base(), client.format)?;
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
}
