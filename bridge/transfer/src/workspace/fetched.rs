//! The versions of files in a sandbox's commits that were fetched, and that the folder may come to have.

use super::listing::{MAX_ENTRIES, State};
use crate::error::Result;
use crate::stream::{Input, Output};
use crate::trail::MAX_PATH;

#[derive(Default)]
pub(crate) struct Fetched {
    /// The commit that was the sandbox's HEAD.
    pub tip: String,
    /// When it was fetched, in nanoseconds since 1970.
    pub at: u64,
    /// The sandbox's `.git/HEAD` then, which names its branch.
    pub branch: Option<State>,
    /// The folder's HEAD, when it was last looked at for these.
    pub looked_at: String,
    /// Oldest first.
    pub versions: Vec<Version>,
}

pub(crate) struct Version {
    pub commit: String,
    pub path: String,
    /// As git writes them: the mode, a space and the blob's id. Empty for a deletion.
    pub blob: String,
    /// The id of the blob that the commit replaced; all zeros if there was none.
    pub replaced: String,
    /// Whether the folder's HEAD had that already, so that having it shows nothing.
    pub was_here: bool,
    pub is_taken: bool,
}

impl Fetched {
    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.bytes(self.tip.as_bytes())?;
        output.number(self.at)?;
        output.list(&self.branch, |output, state| state.write(output))?;
        output.bytes(self.looked_at.as_bytes())?;
        output.list(
            &self.versions,
            |output, Version { commit, path, blob, replaced, was_here, is_taken }| {
                [commit, path, blob, replaced]
                    .iter()
                    .try_for_each(|text| output.bytes(text.as_bytes()))?;
                output.flag(*was_here).and_then(|()| output.flag(*is_taken))
            },
        )
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        let text = |input: &mut Input| {
            input.bytes(MAX_PATH).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let version = |input: &mut Input| {
            Ok(Version {
                commit: text(input)?,
                path: text(input)?,
                blob: text(input)?,
                replaced: text(input)?,
                was_here: input.flag()?,
                is_taken: input.flag()?,
            })
        };
        Ok(Self {
            tip: text(input)?,
            at: input.number()?,
            branch: input.list(1, State::read)?.pop(),
            looked_at: text(input)?,
            versions: input.list(MAX_ENTRIES, version)?,
        })
    }
}
