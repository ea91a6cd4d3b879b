//! The three-way merge of a pull, path by path: the base, the sandbox's state ("theirs") and the
//! folder's ("ours"). Only files and links can clash; a folder is made or removed as they need.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{Stat, symlinkat};

use super::landing::{self, names_beside};
use super::listing::{FolderMode, Listing, State, split, to_path};
use super::overwritten;
use super::record::Changes;
use super::report::{Clash, Pulled};
use super::results::Results;
use super::tree::{Tree, is_folder};
use crate::draft::{Draft, Scratch};
use crate::error::Result;
use crate::links::ForeignLinks;
use crate::trail::join;

/// A path that the sandbox changed.
pub(crate) struct Change {
    pub base: Option<State>,
    pub theirs: Option<State>,
    /// Set if no sync sent the path. A file there that a pull wrote before this time is replaced.
    pub result_before: Option<u64>,
    /// Whether the path is made again if the user has deleted it.
    pub returns: bool,
    /// The name of the sandbox's file in the stage, once it has been fetched.
    pub staged: Option<Vec<u8>>,
}

#[derive(PartialEq)]
pub(crate) enum Verdict {
    Agreed,
    Take,
    Clash,
}

impl Change {
    pub fn judge(&self, path: &[u8], ours: Option<&State>, results: &Results) -> Verdict {
        let [base, theirs, ours] = [self.base.as_ref(), self.theirs.as_ref(), ours]
            .map(|state| state.filter(|state| !state.is_folder()));
        let is_result =
            ours.zip(self.result_before).is_some_and(|(ours, time)| results.has(path, ours, time));
        if ours == theirs {
            Verdict::Agreed
        } else if theirs.is_some() && (is_result || ours.is_none() && self.returns) {
            Verdict::Take
        } else if theirs == base {
            Verdict::Agreed
        } else if ours == base {
            Verdict::Take
        } else {
            Verdict::Clash
        }
    }
}

pub(crate) struct Merge<'a> {
    pub tree: &'a mut Tree,
    pub changes: &'a BTreeMap<Vec<u8>, Change>,
    /// The folder that has the fetched files.
    pub stage: Option<&'a Scratch>,
    pub links: ForeignLinks,
    pub results: &'a mut Results,
    /// The state folder, and the folder in it for what is replaced, once anything is.
    pub state: &'a Path,
    pub saved: Option<Tree>,
    /// The sandbox's states that the folder has been given, in place or beside.
    pub given: &'a mut Changes,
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
                self.tree.remove_if_empty(path)?;
            }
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
        Ok(())
    }

    /// Also saves the user's version, if that is to give way.
    fn judge(&mut self, path: &[u8], change: &Change) -> Result<(Verdict, Option<Stat>)> {
        let seen = self.tree.stat(path)?;
        let ours = seen.map(|stat| self.tree.state_of(path, &stat)).transpose()?;
        let verdict = change.judge(path, ours.as_ref(), self.results);
        // What returns by itself is a result, and nobody's work.
        if verdict == Verdict::Take && !change.returns && ours.is_some_and(|ours| ours.is_leaf()) {
            self.save_ours(path)?;
        }
        Ok((verdict, seen))
    }

    /// It may be the only copy of uncommitted work, as when the sandbox runs `git reset --hard`.
    fn save_ours(&mut self, path: &[u8]) -> Result<()> {
        let saved = match &mut self.saved {
            Some(saved) => saved,
            unmade => unmade.insert(overwritten::new_folder(self.state)?),
        };
        self.report.saved_in = Some(saved.root.clone());
        let from = self.tree.holder(path)?;
        let to = saved.make_holder(path)?;
        saved.check("write", path, landing::duplicate(from.as_fd(), split(path).1, to.as_fd()))
    }

    fn delete(&mut self, path: &[u8], change: &Change) -> Result<()> {
        let is_deleted = match self.judge(path, change)? {
            (Verdict::Agreed, _) | (_, None) => return Ok(()),
            (Verdict::Clash, _) => false,
            (Verdict::Take, Some(seen)) => {
                let deleted =
                    landing::delete(self.tree.holder(path)?.as_fd(), split(path).1, &seen);
                self.tree.check("delete", path, deleted)?
            }
        };
        if is_deleted {
            self.results.note(path, None);
            self.report.deleted.push(to_path(path));
        } else if change.theirs.is_none() {
            self.report.clashes.push(Clash { path: to_path(path), beside: None });
        }
        Ok(())
    }

    /// Says whether the folder now has the sandbox's version.
    fn write(&mut self, path: &[u8], change: &Change, theirs: &State) -> Result<bool> {
        let (verdict, seen) = self.judge(path, change)?;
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
                self.links.note(text)?;
                Draft::new(holder).and_then(|draft| {
                    Ok(symlinkat(&text[..], holder, draft.name()).map(|()| draft)?)
                })
            }
            (_, Some((stage, name))) => landing::bring(stage.folder.as_fd(), name, holder),
            _ => return Ok(false),
        };
        let mut draft = self.tree.check("write", path, draft)?;
        let is_in_place = match seen.filter(|seen| !is_folder(seen)) {
            _ if verdict == Verdict::Clash && at == path => Ok(false),
            Some(seen) if at == path => landing::replace(holder, &mut draft, name, &seen),
            _ => landing::rename_if_free(holder, draft.name(), name),
        };
        if self.tree.check("write", path, is_in_place)? {
            // In a folder that was put beside, the clash is the folder's.
            if at == path {
                self.results.note(path, change.result_before.map(|_| theirs.clone()));
                let list =
                    if seen.is_some() { &mut self.report.updated } else { &mut self.report.added };
                list.push(to_path(path));
            }
            return Ok(true);
        }
        for name in names_beside(name) {
            let beside = join(&above, &name);
            if self.changes.contains_key(&beside) {
                continue;
            }
            let is_there = match self.tree.state(&beside)? {
                Some(copy) if copy == *theirs => Ok(true),
                _ => landing::rename_if_free(holder, draft.name(), &name),
            };
            if self.tree.check("write", &beside, is_there)? {
                self.report.clashes.push(clash(path, &beside));
                break;
            }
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
                None => break self.tree.make_folder(&at, mode)?,
                Some(stat) if is_folder(&stat) => break,
                Some(_) => {
                    at = others.find(|it| !self.changes.contains_key(it)).unwrap_or_default()
                }
            }
        }
        if split(&at).1 != name {
            self.report.clashes.push(clash(path, &at));
        }
        self.folders.insert(path.into(), at.clone());
        Ok(at)
    }
}

fn clash(path: &[u8], beside: &[u8]) -> Clash {
    Clash { path: to_path(path), beside: Some(to_path(beside)) }
}

/// The clashes of earlier pulls among `theirs` whose copy still lies beside a different file.
pub(crate) fn open_clashes(
    tree: &mut Tree,
    theirs: &Listing,
    given: &Changes,
) -> Result<Vec<Clash>> {
    let mut clashes = Vec::new();
    for (path, state) in given {
        let is_current = |state: &&State| state.is_leaf() && theirs.get(path) == Some(state);
        let Some(state) = state.as_ref().filter(is_current) else { continue };
        let beside = place_of(tree, path, state)?.filter(|place| place != path);
        clashes.extend(beside.map(|beside| clash(path, &beside)));
    }
    Ok(clashes)
}

/// Where the folder has the sandbox's `state` of `path`: there, or beside it after a clash.
pub(crate) fn place_of(tree: &mut Tree, path: &[u8], state: &State) -> Result<Option<Vec<u8>>> {
    if tree.state(path)?.as_ref() == Some(state) {
        return Ok(Some(path.into()));
    }
    let (above, name) = split(path);
    for beside in names_beside(name).map(|name| join(above, &name)) {
        let Some(copy) = tree.state(&beside)? else { break };
        if copy == *state {
            return Ok(Some(beside));
        }
    }
    Ok(None)
}
