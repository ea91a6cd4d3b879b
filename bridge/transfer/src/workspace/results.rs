//! The files in one folder that pulls made and no sync sent, such as a test report. While one is
//! untouched it is nobody's work, so a pull from another sandbox may replace it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::listing::{State, read_map};
use super::stored;
use crate::error::Result;

const FORMAT: u64 = 1;

pub(crate) struct Results {
    file: PathBuf,
    /// What was written at each path, and when.
    written: BTreeMap<Vec<u8>, (State, u64)>,
    is_changed: bool,
}

impl Results {
    pub fn load(state: &Path, folder: &Path) -> Result<Self> {
        let file = stored::file_for(&state.join("results"), folder);
        let written = stored::load(&file, FORMAT, |input, _| {
            read_map(input, u64::MAX, |input| Ok((State::read(input)?, input.number()?)))
        })?;
        Ok(Self { file, written, is_changed: false })
    }

    /// Whether a pull wrote this version of `path` before `time`.
    pub fn has(&self, path: &[u8], state: &State, time: u64) -> bool {
        self.written.get(path).is_some_and(|(written, at)| written == state && *at < time)
    }

    pub fn note(&mut self, path: &[u8], state: Option<State>) {
        self.is_changed |= match state {
            Some(state) => {
                self.written.insert(path.into(), (state, stored::now()));
                true
            }
            None => self.written.remove(path).is_some(),
        };
    }

    pub fn save(&self) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        stored::save(&self.file, FORMAT, |output| {
            output.map(&self.written, |(state, at), output| {
                state.write(output).and_then(|()| output.number(*at))
            })
        })
    }
}
