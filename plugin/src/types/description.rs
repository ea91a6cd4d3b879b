//! What a bridge is, and what it can do.

use crate::error::{Error, Result};

/// See WIT's `bridge`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub kind: String,
    pub version: Option<String>,
    pub capabilities: Vec<String>,
    pub limitations: Vec<Error>,
}

impl Description {
    /// Fails unless the bridge has every one of these capabilities.
    pub fn require<'a>(&self, mut needs: impl Iterator<Item = &'a str>) -> Result<()> {
        match needs.find(|need| !self.capabilities.iter().any(|has| has == need)) {
            Some(lacking) => Err(Error::lacks(&self.kind, lacking)),
            None => Ok(()),
        }
    }
}
