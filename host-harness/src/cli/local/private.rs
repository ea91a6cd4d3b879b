//! The private bridge of one command, in that command's own process.
//!
//! Its sandboxes stop with the process, however that ends. A lease that it leaves keeps its files,
//! and is from then on a sleeper of the state folder's background bridge.

use std::path::Path;

use anyhow::Result;
use bridge_local::{Bridge, Lifetime};

use super::settings;
use super::start::{ANY_PORT, own_sandboxes, start};
use crate::cli::global::Global;
use crate::cli::random;

pub struct Private {
    bridge: Bridge,
    token: String,
}

impl Private {
    /// `state` is the state folder, which other bridges may be using.
    pub async fn start(global: &Global, state: &Path) -> Result<Self> {
        let token = random::token()?;
        let settings = settings::for_one_command()?;
        let sandboxes = own_sandboxes(global);
        let bridge =
            start(global, ANY_PORT, state, &token, Lifetime::Process, settings, sandboxes).await?;
        Ok(Self { bridge, token })
    }

    pub fn url(&self) -> String {
        self.bridge.url()
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub async fn close(self) {
        self.bridge.shutdown().await;
    }
}
