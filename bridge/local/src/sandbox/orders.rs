//! How a bridge tells the gateway in a sandbox's keeper what to allow: one order on a connection,
//! answered with a [`NetworkReport`].

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use bridge_runner::lock;
use bridge_wire::egress::NetworkReport;
use bridge_wire::egress::gateway::Rules;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::folder::{EGRESS, GATEWAY, short_path};
use crate::authority;

const ANSWER_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub rules: Rules,
    /// That of the authority that the sandbox trusts, if it has an allow-list.
    pub key: Option<String>,
}

/// The bridge's side.
pub struct Orders {
    folder: PathBuf,
    latest: Mutex<Rules>,
    /// The authority's key, once it has been needed. It is held while an order is under way.
    key: tokio::sync::Mutex<Option<String>>,
}

impl Orders {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), latest: Mutex::default(), key: Default::default() }
    }

    pub fn has_gateway(&self) -> bool {
        self.folder.join(GATEWAY).exists()
    }

    /// Every later order has these rules, in whatever order they are sent.
    pub fn set(&self, rules: Rules) {
        *lock(&self.latest) = rules;
    }

    /// `state` is the bridge's folder.
    pub async fn send(&self, state: &Path) -> io::Result<NetworkReport> {
        let mut key = self.key.lock().await;
        let rules = lock(&self.latest).clone();
        if key.is_none() && !rules.egress.is_open {
            *key = Some(authority::install(state, &self.folder.join(EGRESS))?);
        }
        let order = Order { key: key.clone().filter(|_| !rules.egress.is_open), rules };
        let exchange = async {
            let folder = File::open(&self.folder)?;
            let mut keeper = UnixStream::connect(short_path(&folder, GATEWAY)).await?;
            keeper.write_all(&serde_json::to_vec(&order)?).await?;
            keeper.shutdown().await?;
            let mut answer = Vec::new();
            keeper.read_to_end(&mut answer).await?;
            Ok(serde_json::from_slice(&answer)?)
        };
        timeout(ANSWER_LIMIT, exchange).await?
    }
}
