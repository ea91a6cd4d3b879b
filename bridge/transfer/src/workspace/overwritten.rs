//! Saves what is about to be overwritten: the sandbox's work in a sync, and the user's in a pull.

use std::path::{Path, PathBuf};

use super::client::Client;
use super::handle::{Workspace, total_size};
use super::listing::{Listing, has_git};
use super::record::Record;
use super::report::Plan;
use super::tree::Tree;
use crate::draft::random_name;
use crate::error::{Error, Result};
use crate::trail::{as_bytes, as_path};

/// Beyond this, work is better left where it is than copied unasked.
pub(super) const MOST_BYTES: u64 = 256 << 20;
/// How many files a refusal names.
pub(super) const NAMED: usize = 5;

pub(super) fn new_folder(state: &Path) -> Result<Tree> {
    let all = state.join("overwritten");
    let name = random_name().map_err(|cause| Error::file("write", &all, cause))?;
    Tree::create(&all.join(name))
}

impl Workspace<'_> {
    /// Copies the sandbox's versions of what is unpulled or superseded into the state folder, or
    /// fails. A deletion leaves nothing to copy, and what has a copy elsewhere is left out if there
    /// is too much.
    pub(super) fn save_overwritten(
        &self,
        client: &mut Client,
        record: &Record,
        plan: &Plan,
        found: &Listing,
    ) -> Result<Option<PathBuf>> {
        let paths = plan.unpulled.iter().chain(&plan.superseded);
        let mut wanted: Listing = (paths.filter_map(|path| found.get_key_value(as_bytes(path))))
            .filter(|(path, state)| state.is_leaf() && !has_git(path))
            .map(|(path, state)| (path.clone(), state.clone()))
            .collect();
        if total_size(wanted.values()) > MOST_BYTES {
            wanted.retain(|path, state| !record.is_copied_elsewhere(path, Some(state)));
        }
        if wanted.is_empty() {
            return Ok(None);
        }
        if total_size(wanted.values()) > MOST_BYTES {
            let cause = format!("over {} MiB are only in the sandbox", MOST_BYTES >> 20);
            return Err(no_copy(&largest(&wanted), &cause));
        }
        let mut tree = new_folder(self.state)?;
        match self.save_copies(client, record, &wanted, &mut tree)? {
            Some(path) => Err(no_copy(&as_path(&path).to_string_lossy(), "it can't be read")),
            None => Ok(Some(tree.root)),
        }
    }
}

/// The names of the largest few.
fn largest(files: &Listing) -> String {
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|(_, state)| std::cmp::Reverse(state.size()));
    let names = files.iter().take(NAMED).map(|(path, _)| as_path(path).to_string_lossy());
    let more = files.len().checked_sub(NAMED).filter(|more| *more > 0);
    names.collect::<Vec<_>>().join(", ")
        + &more.map_or(String::new(), |it| format!(" and {it} more"))
}

fn no_copy(names: &str, cause: &str) -> Error {
    Error::new(
        format_args!("nothing was synced, since no copy could be kept of {names}: {cause}"),
        "pull those, delete them in the sandbox, or have git ignore them",
    )
}
