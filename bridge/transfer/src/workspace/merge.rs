//! Carries out the changes of a pull in a folder. Its folders are made or removed as its files need.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{Stat, symlinkat};

use super::landing::{self, names_beside};
use super::last_pull::Steps;
use super::listing::{Changes, FolderMode, Listing, State, split, to_path};
use super::overwritten;
use super::report::{Clash, Pulled};
use super::results::Results;
use super::tree::{Tree, is_folder};
use super::verdict::{Change, Verdict};
use crate::draft::{Draft, Scratch};
use crate::error::Result;
use crate::gitignore::is_filtered;
use crate::links::ForeignLinks;
use crate::trail::join;

pub(crate) struct Merge<'a> {
    pub tree: &'a mut Tree,
    pub changes: &'a BTreeMap<Vec<u8>, Change>,
    /// The folder that has the fetched files.
    pub stage: Option<&'a Scratch>,
    /// None if the links are the user's own.
    pub links: Option<ForeignLinks>,
    pub results: &'a mut Results,
    /// The state folder, and the folder in it for what is replaced, once anything is.
    pub state: &'a Path,
    pub saved: Option<Tree>,
    /// The sandbox's states that the folder has been given, in place or beside.
    pub given: &'a mut Changes,
    /// What was written where one of those was merged by lines.
    pub merged: &'a mut Listing,
    pub steps: &'a mut Steps,
    pub report: &'a mut Pulled,
    /// Where each of the sandbox's folders is here: beside, if something else has its name.
    pub folders: HashMap<Vec<u8>, Vec<u8>>,
}

impl Merge<'_> {
    /// Deleting comes first: where case is ignored, an old name may be a new one's twin.
    pub fn run(&mut self) -> Result<()> {
        for (path, change) in self.changes.iter().rev() {
            if !change.theirs.as_ref().is_some_and(State::is_leaf) {
                self.delete(path, change)?;
            }
            let is_a_folder = |state: &Option<State>| state.as_ref().is_some_and(State::is_folder);
            if is_a_folder(&change.base) && !is_a_folder(&change.theirs) {
                self.remove_folder(path)?;
            }
            self.merged.remove(path);
            if change.theirs.is_none() {
                self.given.insert(path.clone(), None);
            }
        }
        for (path, change) in self.changes {
            let is_given = match &change.theirs {
                Some(State::Folder(mode)) => self.folder(path, Some(*mode)).map(|_| true)?,
                Some(theirs) => self.write(path, change, theirs)?,
                None => false,
            };
            if is_given {
                self.given.insert(path.clone(), change.theirs.clone());
            }
        }
        self.report.deleted.reverse();
        self.report.clashes.sort_by(|one, other| one.path.cmp(&other.path));
        self.report.clashes.dedup();
        Ok(())
    }

    fn remove_folder(&mut self, path: &[u8]) -> Result<()> {
        let before = self.tree.state(path)?.filter(State::is_folder);
        self.tree.remove_if_empty(path)?;
        if before.is_some() && self.tree.stat(path)?.is_none() {
            self.steps.note(path, before, None);
        }
        Ok(())
    }

    /// Also saves the user's version, if that is to give way.
    fn judge(&mut self, path: &[u8], change: &Change) -> Result<(Verdict, Option<(Stat, State)>)> {
        let seen = self.tree.stat(path)?;
        let ours = seen.map(|stat| self.tree.state_of(path, &stat)).transpose()?;
        let verdict = change.judge(path, ours.as_ref(), self.results);
        let gives_way = matches!(verdict, Verdict::Take | Verdict::MergeLines);
        if gives_way && ours.as_ref().is_some_and(|ours| change.saves(ours)) {
            self.save_ours(path)?;
        }
        Ok((verdict, seen.zip(ours)))
    }

    /// It may be the only copy of uncommitted work, as when the sandbox runs `git reset --hard`.
    fn save_ours(&mut self, path: &[u8]) -> Result<()> {
        let from = self.tree.holder(path)?;
        let saved = self.saved_folder()?;
        let to = saved.make_holder(path)?;
        let name = split(path).1;
        saved.check("write", path, landing::duplicate(from.as_fd(), name, to.as_fd(), name))?;
        self.report.saved_in = self.saved.as_ref().map(|saved| saved.root.clone());
        Ok(())
    }

    fn saved_folder(&mut self) -> Result<&mut Tree> {
        let saved = self.saved.take().map_or_else(|| overwritten::new_folder(self.state), Ok)?;
        Ok(self.saved.insert(saved))
    }

    fn delete(&mut self, path: &[u8], change: &Change) -> Result<()> {
        let (verdict, Some((seen, ours))) = self.judge(path, change)? else { return Ok(()) };
        let is_deleted = match verdict {
            Verdict::Agreed => return Ok(()),
            Verdict::Clash | Verdict::MergeLines => false,
            Verdict::Take => {
                let deleted =
                    landing::delete(self.tree.holder(path)?.as_fd(), split(path).1, &seen);
                self.tree.check("delete", path, deleted)?
            }
        };
        if is_deleted {
            self.results.note(path, None);
            self.steps.note(path, Some(ours), None);
            self.report.deleted.push(to_path(path));
        } else if change.theirs.is_none() {
            self.report.clashes.push(Clash { path: to_path(path), beside: None });
        }
        Ok(())
    }

    /// Says whether the merged file took the place of `ours`.
    fn write_merged(&mut self, path: &[u8], change: &Change, seen: &Stat) -> Result<bool> {
        let Some((stage, (state, name))) = self.stage.zip(change.merged.as_ref()) else {
            return Ok(false);
        };
        let holder = self.tree.holder(path)?;
        let replaced =
            landing::bring(stage.folder.as_fd(), name, holder.as_fd()).and_then(|mut draft| {
                landing::replace(holder.as_fd(), &mut draft, split(path).1, seen)
            });
        let is_replaced = self.tree.check("write", path, replaced)?;
        if is_replaced {
            self.merged.insert(path.into(), state.clone());
            self.steps.note(path, change.ours.clone(), Some(state.clone()));
            self.report.merged.push(to_path(path));
        }
        Ok(is_replaced)
    }

    /// Says whether the folder now has the sandbox's version.
    fn write(&mut self, path: &[u8], change: &Change, theirs: &State) -> Result<bool> {
        let (verdict, found) = self.judge(path, change)?;
        let (seen, ours) = found.unzip();
        if let (Verdict::MergeLines, Some(seen)) = (&verdict, &seen)
            && self.write_merged(path, change, seen)?
        {
            return Ok(true);
        }
        let staged = self.stage.zip(change.staged.as_ref());
        if verdict == Verdict::Agreed || theirs.content().is_some() && staged.is_none() {
            // If it was not fetched, the user has changed it just now, from what the sandbox has.
            return Ok(true);
        }
        let (above, name) = split(path);
        let above = self.folder(above, None)?;
        let at = join(&above, name);
        let holder = self.tree.holder(&at)?;
        let holder = holder.as_fd();
        let draft = match (theirs, staged) {
            (State::Link(text), _) => {
                self.links.iter().try_for_each(|links| links.note(text))?;
                Draft::new(holder).and_then(|draft| {
                    Ok(symlinkat(&text[..], holder, draft.name()).map(|()| draft)?)
                })
            }
            (_, Some((stage, name))) => landing::bring(stage.folder.as_fd(), name, holder),
            _ => return Ok(false),
        };
        let mut draft = self.tree.check("write", path, draft)?;
        let is_in_place = match seen.filter(|seen| !is_folder(seen)) {
            _ if verdict != Verdict::Take && at == path => Ok(false),
            Some(seen) if at == path => landing::replace(holder, &mut draft, name, &seen),
            _ => landing::rename_if_free(holder, draft.name(), name),
        };
        if self.tree.check("write", path, is_in_place)? {
            self.steps.note(&at, ours.filter(|_| at == path), Some(theirs.clone()));
            // In a folder that was put beside, the clash is the folder's.
            if at == path {
                self.results.note(path, change.result_before.map(|_| theirs.clone()));
                let list =
                    if seen.is_some() { &mut self.report.updated } else { &mut self.report.added };
                list.push(to_path(path));
            }
            return Ok(true);
        }
        if at == path && is_filtered(&self.tree.root, path) {
            // Under another name it would escape the filter, and be committed in the clear.
            let saved = self.saved_folder()?;
            let name = names_beside(name).next().unwrap_or_default();
            let copied =
                landing::duplicate(holder, draft.name(), saved.make_holder(path)?.as_fd(), &name);
            saved.check("write", path, copied)?;
            let beside = Some(saved.path(&join(&above, &name)));
            self.report.clashes.push(Clash { path: to_path(path), beside });
            return Ok(true);
        }
        for name in names_beside(name) {
            let beside = join(&above, &name);
            if self.changes.contains_key(&beside) {
                continue;
            }
            if self.tree.state(&beside)?.as_ref() != Some(theirs) {
                let is_free = landing::rename_if_free(holder, draft.name(), &name);
                if !self.tree.check("write", &beside, is_free)? {
                    continue;
                }
                self.steps.note(&beside, None, Some(theirs.clone()));
            }
            self.report.clashes.push(Clash::beside(path, &beside));
            break;
        }
        Ok(true)
    }

    /// Makes sure of the sandbox's folder at `path`, and says where it is here.
    fn folder(&mut self, path: &[u8], mode: Option<FolderMode>) -> Result<Vec<u8>> {
        if path.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(known) = self.folders.get(path) {
            return Ok(known.clone());
        }
        let (above, name) = split(path);
        let above = self.folder(above, None)?;
        let mut at = join(&above, name);
        let mut others = names_beside(name).map(|name| join(&above, &name));
        loop {
            match self.tree.stat(&at)? {
                None => {
                    self.tree.make_folder(&at, mode)?;
                    break self.steps.note(&at, None, self.tree.state(&at)?);
                }
                Some(stat) if is_folder(&stat) => break,
                Some(_) => {
                    at = others.find(|it| !self.changes.contains_key(it)).unwrap_or_default()
                }
            }
        }
        if split(&at).1 != name {
            self.report.clashes.push(Clash::beside(path, &at));
        }
        self.folders.insert(path.into(), at.clone());
        Ok(at)
    }
}
