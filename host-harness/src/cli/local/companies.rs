//! The bridges behind a worker's provider "This machine": a background one for each company.

use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::pin::Pin;

use anyhow::Result;
use host_harness::words::{Described, described};
use host_harness::{Error, ErrorKind};
use host_worker::{BridgeAddress, LocalBridges};
use tokio::sync::Mutex;

use super::background::Variables;
use super::background::client::Client;
use super::company_folders::folder_of;
use super::inherited;
use crate::cli::global::Global;
use crate::cli::print::refusal;

pub struct Companies {
    variables: Variables,
    state: Option<PathBuf>,
    /// By their folders. Each keeps its bridge running for as long as the worker lives.
    clients: Mutex<HashMap<PathBuf, Client>>,
}

impl Companies {
    pub fn new(global: &Global) -> Self {
        let variables = inherited::variables();
        let state = global.state_folder_by(|name| variables.get(name)).ok();
        Self { variables, state, clients: Mutex::default() }
    }

    async fn join(&self, company: Option<&str>) -> Result<BridgeAddress> {
        let state = self.state.as_ref().ok_or_else(|| {
            refusal("there is no HOME to keep leases in", "start the host with HOME set")
        })?;
        let mut clients = self.clients.lock().await;
        let folder = folder_of(state, company);
        let state_folder = folder.to_string_lossy().into();
        let client = match clients.entry(folder.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(Client::join_at(folder, self.variables.clone()).await?)
            }
        };
        Ok(BridgeAddress { url: client.latest_url(), token: client.token.clone(), state_folder })
    }
}

impl LocalBridges for Companies {
    fn of<'a>(
        &'a self,
        company: Option<&'a str>,
    ) -> Pin<Box<dyn Future<Output = host_harness::Result<BridgeAddress>> + Send + 'a>> {
        Box::pin(async move {
            self.join(company).await.map_err(|error| {
                let Described { message, hint, .. } = described(&error);
                let error = Error::new(ErrorKind::Unsupported, "local_bridge", message);
                hint.into_iter().fold(error, |error, hint| error.with_hint(hint))
            })
        })
    }
}
