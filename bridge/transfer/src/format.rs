//! How the host speaks in one attempt at a transfer, and what it tries when that fails.

use crate::error::{Error, Origin};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    /// Only the parts of a large file that its receiver lacks are sent.
    #[default]
    Parts,
    /// Nothing is built from what the receiver has, because that keeps changing.
    Whole,
}

impl Format {
    /// The format in which a transfer that failed with `error` should start again, if there is one.
    pub fn after(self, error: &Error) -> Option<Self> {
        (self == Self::Parts && error.origin == Origin::Mismatch).then_some(Self::Whole)
    }
}
