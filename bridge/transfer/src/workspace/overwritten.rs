//! Saves what is about to be overwritten: the sandbox's work in a sync, and the user's in a pull.

use std::path::Path;

use super::client::Client;
use super::handle::{Workspace, total_size};
use super::listing::{Listing, has_git};
use super::record::Record;
use super::report::{Plan, Unpulled};
use super::tree::Tree;
use crate::draft::random_name;
use crate::error::{Error, Result};
use crate::trail::{as_bytes, as_path};

/// Beyond this, work is better left where it is than copied unasked.
pub(super) const MOST_BYTES: u64 = 256 << 20;

pub(super) fn new_folder(state: &Path) -> Result<Tree> {
    let all = state.join("overwritten");
    let name = random_name().map_err(|cause| Error::file("write", &all, cause))?;
    Tree::create(&all.join(name))
}

impl Workspace<'_> {
    /// Copies it into the state folder, or fails. A deletion leaves nothing to copy, and what has a
    /// copy elsewhere is left out if there is too much.
    pub(super) fn save_unpulled(
        &self,
        client: &mut Client,
        record: &Record,
        plan: &Plan,
        found: &Listing,
    ) -> Result<Unpulled> {
        let entries = plan.unpulled.iter().filter_map(|path| found.get_key_value(as_bytes(path)));
        let mut wanted: Listing = entries
            .filter(|(path, state)| state.is_leaf() && !has_git(path))
            .map(|(path, state)| (path.clone(), state.clone()))
            .collect();
        if total_size(wanted.values()) > MOST_BYTES {
            wanted.retain(|path, state| !record.is_copied_elsewhere(path, Some(state)));
        }
        let Some((largest, _)) = wanted.iter().max_by_key(|(_, state)| state.size()) else {
            return Ok(Unpulled { paths: plan.unpulled.clone(), saved_in: None });
        };
        if total_size(wanted.values()) > MOST_BYTES {
            let cause = format!("over {} MiB in the sandbox were never pulled", MOST_BYTES >> 20);
            return Err(no_copy(largest, &cause));
        }
        let mut tree = new_folder(self.state)?;
        match self.save_copies(client, record, &wanted, &mut tree)? {
            Some(path) => Err(no_copy(&path, "it was never pulled, and can't be read")),
            None => Ok(Unpulled { paths: plan.unpulled.clone(), saved_in: Some(tree.root) }),
        }
    }
}

fn no_copy(path: &[u8], cause: &str) -> Error {
    let path = as_path(path).display();
    Error::new(
        format_args!("nothing was synced, since no copy could be kept of {path}: {cause}"),
        "pull it, delete it in the sandbox, or have git ignore it",
    )
}
