//! What a bridge can do.

use crate::error::{Error, Result};
use crate::wit::Bridge;

impl Bridge {
    /// Fails unless the bridge has every one of these capabilities.
    pub fn require<'a>(&self, mut needs: impl Iterator<Item = &'a str>) -> Result<()> {
        match needs.find(|need| !self.capabilities.iter().any(|has| has == need)) {
            Some(lacking) => Err(Error::lacks(&self.kind, lacking)),
            None => Ok(()),
        }
    }
}
