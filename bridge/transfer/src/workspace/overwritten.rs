//! Saves what is about to be overwritten: the sandbox's work in a sync, and the user's in a pull.

use std::path::Path;

use super::client::Client;
use super::handle::Workspace;
use super::listing::{Listing, has_git};
use super::record::Record;
use super::report::{Plan, Unpulled};
use super::stored;
use super::tree::Tree;
use crate::draft::random_name;
use crate::error::{Error, Result};
use crate::trail::as_bytes;

/// The most that one sync saves.
const MAX_SAVED_BYTES: u64 = 64 << 20;

pub(super) fn new_folder(state: &Path) -> Result<Tree> {
    let all = state.join("overwritten");
    stored::unused(&all).for_each(|old| drop(Workspace::forget(&old)));
    let name = random_name().map_err(|cause| Error::file("write", &all, cause))?;
    Tree::create(&all.join(name))
}

impl Workspace<'_> {
    /// Copies it into the state folder, small files first. A deletion leaves nothing to copy.
    pub(super) fn save_unpulled(
        &self,
        client: &mut Client,
        record: &Record,
        plan: &Plan,
        found: &Listing,
    ) -> Result<Unpulled> {
        let leaf = |path: &[u8]| found.get_key_value(path).filter(|(_, state)| state.is_leaf());
        let mut entries: Vec<_> =
            plan.unpulled.iter().filter_map(|path| leaf(as_bytes(path))).collect();
        entries.sort_by_key(|(_, state)| state.size());
        let mut room = MAX_SAVED_BYTES;
        entries.retain(|(path, state)| {
            !has_git(path) && room.checked_sub(state.size()).inspect(|left| room = *left).is_some()
        });
        let mut saved = Listing::new();
        let mut saved_in = None;
        if !entries.is_empty() {
            let mut tree = new_folder(self.state)?;
            let wanted = entries.into_iter().map(|(path, state)| (path.clone(), state.clone()));
            saved = self.save_copies(client, record, &wanted.collect(), &mut tree)?;
            saved_in = Some(tree.root);
        }
        let mut unsaved = plan.unpulled.clone();
        unsaved
            .retain(|path| leaf(as_bytes(path)).is_some() && !saved.contains_key(as_bytes(path)));
        Ok(Unpulled { paths: plan.unpulled.clone(), saved_in, unsaved })
    }
}
