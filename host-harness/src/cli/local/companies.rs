//! The bridges behind a worker's provider "This machine": a background one for each company.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::Result;
use host_harness::words::{Described, described};
use host_harness::{Error, ErrorKind};
use host_worker::{BridgeAddress, LocalBridges};
use tokio::sync::Mutex;

use super::background::Variables;
use super::background::client::Client;
use super::inherited;
use crate::cli::global::Global;
use crate::cli::print::refusal;

/// In the state folder.
const COMPANIES: &str = "companies";
/// No company's folder has a dot in its name.
const NO_COMPANY: &str = "no.company";

pub struct Companies {
    variables: Variables,
    state: Option<PathBuf>,
    /// By the name of the folder. Each keeps its bridge running for as long as the worker lives.
    clients: Mutex<HashMap<String, Client>>,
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
        let client = match clients.entry(folder_name(company)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let folder = state.join(COMPANIES).join(place.key());
                place.insert(Client::join_at(folder, self.variables.clone()).await?)
            }
        };
        Ok(BridgeAddress { url: client.latest_url(), token: client.token.clone() })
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

/// The folder in which the bridge of `state` keeps its certificate. The companies' bridges share one,
/// since a host is told of a single file to trust, and only as it starts.
pub fn shared_by(state: &Path) -> &Path {
    let companies = state.parent().filter(|folder| folder.ends_with(COMPANIES));
    companies.and_then(Path::parent).unwrap_or(state)
}

/// No two ids have the same one, and none leads out of its folder.
fn folder_name(company: Option<&str>) -> String {
    let Some(id) = company.filter(|id| !id.is_empty()) else { return NO_COMPANY.into() };
    let safe = |byte: u8| match byte.is_ascii_alphanumeric() || byte == b'-' {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02x}"),
    };
    id.bytes().map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_company_has_a_folder_of_its_own_whatever_its_id() {
        let ids = [Some("acme-1"), Some("../a"), Some("_2e"), Some("."), Some(""), None];
        let names = ["acme-1", "_2e_2e_2fa", "_5f2e", "_2e", NO_COMPANY, NO_COMPANY];
        assert_eq!(ids.map(folder_name), names);
    }
}
