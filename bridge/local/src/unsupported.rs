//! The bridge where there is no Linux to run it on.

use crate::options::{Options, StartError};

/// Can't be started on this system.
pub enum Bridge {}

impl Bridge {
    pub async fn start(_: Options) -> Result<Self, StartError> {
        Err(StartError::NeedsLinux)
    }

    pub fn url(&self) -> String {
        match *self {}
    }

    pub fn isolation_warning(&self) -> Option<String> {
        match *self {}
    }

    pub async fn finished(&self) {}

    pub async fn shutdown(self) {}
}

/// There is nothing to pull an image for.
pub async fn pull_image(
    _: &str,
    _: impl FnMut(u64, u64),
) -> Result<(), bridge_wire::error::ErrorBody> {
    Ok(())
}
