//! What a pull would change, laid out for a person to review.

use std::path::Path;

use super::handle::{Workspace, link_in};
use super::listing::{State, has_git, split, steps, to_path};
use super::proposal::{Proposal, Purpose};
use super::report::Pulled;
use super::selection::Selection;
use super::tree::{Tree, is_folder};
use super::verdict::Verdict;
use super::versions::write_old;
use crate::error::{Error, Result};
use crate::trail::as_path;

impl Workspace<'_> {
    /// Writes each file and link that a pull into the synced folder would change twice below
    /// `scratch`: in `old` as it is, and in `new` as it would be. Of a clash, `old` has the base
    /// and `new` the sandbox's version.
    pub fn changes(&self, scratch: &Path, selection: &Selection) -> Result<Pulled> {
        let (_lock, record) = self.open_present_record()?;
        if record.folder.is_empty() {
            return Err(Error::new(
                "nothing has been synced to this sandbox from here, so there is nothing to compare",
                "`host-harness pull LEASE --dry-run` lists its files, and `host-harness sync LEASE DIR` replaces them",
            ));
        }
        let folder = Some(as_path(&record.folder)).filter(|folder| folder.is_dir());
        let tree = folder.map(|folder| self.open_target(folder)).transpose()?;
        let mut old = Tree::create(&scratch.join("old"))?;
        let mut new = Tree::create(&scratch.join("new"))?;
        let proposal = self.propose(record, tree, selection, Purpose::Show(scratch))?;
        let mut verdicts = Vec::from_iter(proposal.verdicts().filter(|(path, ..)| !has_git(path)));
        // The base of a clash may be a file where the folder now has a folder, and then gives way.
        verdicts.sort_by_key(|(.., verdict)| *verdict == Verdict::Clash);
        for (path, change, verdict) in verdicts {
            let theirs = change.theirs.as_ref().map(|state| (state, change.staged.as_ref()));
            let (before, after) = match (&verdict, &change.merged) {
                (Verdict::Agreed, _) => continue,
                (Verdict::MergeLines, Some((state, name))) => {
                    (&change.ours, Some((state, Some(name))))
                }
                (Verdict::Clash, _) if has_room(&mut old, path)? => (&change.base, theirs),
                (Verdict::Clash, _) => (&None, theirs),
                _ => (&change.ours, theirs),
            };
            let is_known =
                write_old(&proposal.record, self.place, &mut old, path, before.as_ref())?;
            if !is_known && verdict != Verdict::Clash && proposal.tree.is_some() {
                let problem = format!("{} changed here while it was read", to_path(path).display());
                return Err(Error::new(problem, "try again"));
            }
            after.map_or(Ok(()), |(state, name)| {
                write_new(&proposal, &mut new, path, state, name)
            })?;
        }
        Ok(proposal.forecast())
    }
}

fn has_room(tree: &mut Tree, path: &[u8]) -> Result<bool> {
    for step in steps(path) {
        if tree.stat(step)?.is_some_and(|stat| step == path || !is_folder(&stat)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn write_new(
    proposal: &Proposal,
    new: &mut Tree,
    path: &[u8],
    state: &State,
    staged: Option<&Vec<u8>>,
) -> Result<()> {
    match (state, proposal.stage.as_ref().zip(staged)) {
        (State::Link(text), _) => link_in(new, path, text),
        (_, Some((stage, name))) => {
            let holder = new.make_holder(path)?;
            let moved = rustix::fs::renameat(&stage.folder, &name[..], holder, split(path).1);
            new.check("write", path, moved)
        }
        _ => Ok(()),
    }
}
