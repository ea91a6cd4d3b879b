//! What the last pull into a folder did there, so that it can be taken back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::listing::{Changes, MAX_ENTRIES, State, read_changes, read_map, to_path, write_changes};
use super::stored;
use crate::error::{Error, Result};
use crate::stream::Input;
use crate::trail::{MAX_PATH, as_bytes};

const FOLDER: &str = "last-pulls";
const FORMAT: u64 = 1;

/// What each path had before, and afterwards.
#[derive(Default)]
pub(crate) struct Steps(pub BTreeMap<Vec<u8>, [Option<State>; 2]>);

impl Steps {
    pub fn note(&mut self, path: &[u8], before: Option<State>, after: Option<State>) {
        self.0.entry(path.into()).or_insert([before, None])[1] = after;
    }
}

pub(crate) struct LastPull {
    /// Where the record of the sandbox was, and the time of its last sync.
    pub place: PathBuf,
    pub synced_at: u64,
    /// The folder that has what was replaced and deleted.
    pub saved_in: Option<PathBuf>,
    /// What that record had said that the folder was given.
    pub given_before: Changes,
    pub steps: Steps,
}

impl LastPull {
    pub fn load(state: &Path, folder: &Path) -> Result<Option<Self>> {
        stored::load(&file(state, folder), FORMAT, |input, _| {
            let path = |input: &mut Input| Ok(to_path(&input.bytes(MAX_PATH)?));
            let state = |input: &mut Input| Ok(input.list(1, State::read)?.pop());
            Ok(Some(Self {
                place: path(input)?,
                synced_at: input.number()?,
                saved_in: input.list(1, path)?.pop(),
                given_before: read_changes(input)?,
                steps: Steps(read_map(input, MAX_ENTRIES, |it| Ok([state(it)?, state(it)?]))?),
            }))
        })
    }

    /// A pull that did nothing leaves the one before it as the last.
    pub fn save(&self, state: &Path, folder: &Path) -> Result<()> {
        if self.steps.0.is_empty() {
            return Ok(());
        }
        stored::save(&file(state, folder), FORMAT, |output| {
            output.bytes(as_bytes(&self.place))?;
            output.number(self.synced_at)?;
            output.list(&self.saved_in, |output, path| output.bytes(as_bytes(path)))?;
            write_changes(&self.given_before, output)?;
            output.map(&self.steps.0, |states, output| {
                states
                    .iter()
                    .try_for_each(|state| output.list(state, |output, it| it.write(output)))
            })
        })
    }

    pub fn forget(state: &Path, folder: &Path) -> Result<()> {
        let file = file(state, folder);
        fs::remove_file(&file).map_err(|cause| Error::file("delete", &file, cause))
    }
}

fn file(state: &Path, folder: &Path) -> PathBuf {
    stored::file_for(&state.join(FOLDER), folder)
}
