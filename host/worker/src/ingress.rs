//! `environmentRunnerIngressEndpoint`: where the host dials its Runner's daemon.

use serde::Deserialize;
use serde_json::json;

use crate::params::StoredLease;
use crate::rpc::{Failure, Reply, Request, ok};
use crate::state::Worker;

#[derive(Deserialize)]
struct Params {
    lease: StoredLease,
    port: u16,
    path: String,
}

impl Worker {
    pub async fn ingress(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let Params { lease, port, path } = request.params()?;
        let is_plain = |c: char| c.is_ascii_graphic() && !"?#".contains(c);
        if !path.starts_with('/') || !path.chars().all(is_plain) {
            return Err(Failure::invalid_params("path must begin with `/`, and have no query"));
        }
        let (run, _hold) = self.take_up(environment, lease.required()?).await?;
        let ingress = run.environment.open_ingress(&run.lease, port).await?;
        // An acquire has asked this too, but a resume has not.
        self.trust.check(&run.environment).await?;
        run.before_dialling().await?;
        let headers =
            ingress.headers.iter().map(|(name, value)| json!({ "name": name, "value": value }));
        ok(&json!({
            "kind": "authenticated_websocket",
            "websocketUrl": ingress.origin + &path,
            "secretHeaders": Vec::from_iter(headers),
            "generation": run.lease.generation(),
        }))
    }
}
