//! Work that a [rescue](Workspace::rescue) laid out stands in for the sandbox that it came
//! from, so that it is pulled by the same merge.

use std::path::Path;

use crate::error::Result;
use crate::sandbox::{OnThread, Sandbox};
use crate::serve::serve_with;
use crate::workspace::{Links, Workspace};

/// Stands in for a sandbox whose files are in a folder on this machine. A link among those may lead
/// anywhere, so none is followed.
pub const IN_A_FOLDER: &dyn Sandbox =
    &OnThread(|input, output| serve_with(input, output, Links::Kept));

/// Gives `work` a workspace that was sent `copies/old` from the folder `synced`, if any, and now has
/// `copies/new`. Its record is in `copies` too.
pub fn with_saved<T>(
    state: &Path,
    copies: &Path,
    synced: Option<&Path>,
    work: impl FnOnce(&Workspace) -> Result<T>,
) -> Result<T> {
    let workspace = Workspace {
        sandbox: IN_A_FOLDER,
        root: &copies.join("new"),
        state,
        place: &copies.join("record"),
        keeps_contents: true,
    };
    if let Some(synced) = synced {
        workspace.take_as_sent(copies, synced)?;
    }
    work(&workspace)
}
