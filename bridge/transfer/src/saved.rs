//! Work that a [rescue](Workspace::rescue) laid out stands in for the sandbox that it came
//! from, so that it is pulled by the same merge.

use std::io;
use std::path::Path;

use crate::error::{Error, Result};
use crate::sandbox::{Conversation, Sandbox};
use crate::serve::serve;
use crate::workspace::Workspace;

/// The sandbox's end, on a thread of this process.
struct OnThread;

impl Sandbox for OnThread {
    fn converse(&self, conversation: &mut Conversation) -> Result<()> {
        let (input, mut to_input) = io::pipe().map_err(Error::stream)?;
        let (mut from_output, output) = io::pipe().map_err(Error::stream)?;
        std::thread::scope(move |scope| {
            scope.spawn(move || serve(input, output));
            conversation(&mut from_output, &mut to_input)
        })
    }
}

/// Gives `work` a workspace that was sent `copies/old` from the folder `synced`, if any, and now has
/// `copies/new`. Its record is in `copies` too.
pub fn with_saved<T>(
    state: &Path,
    copies: &Path,
    synced: Option<&Path>,
    work: impl FnOnce(&Workspace) -> Result<T>,
) -> Result<T> {
    let workspace = Workspace {
        sandbox: &OnThread,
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
