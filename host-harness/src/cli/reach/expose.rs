//! `expose`: a URL for a port.

use bridge_wire::preview::check_port;
use clap::Args;
use host_harness::words;
use serde_json::json;

use crate::cli::global::{Global, Outcome};
use crate::cli::project::choice;
use crate::cli::{completions, lookup, print, values};

#[derive(Args)]
#[group(skip)]
#[command(allow_missing_positional = true)]
pub struct Options {
    /// The lease's name, its id, or the start of that [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// The port in the sandbox
    #[arg(value_parser = port)]
    port: u16,
    /// How long the URL works from now, up to 7d [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = values::millis)]
    ttl: Option<u64>,
    /// End the port's URL, and its open connections
    #[arg(long, conflicts_with = "ttl")]
    revoke: bool,
}

impl Options {
    pub async fn run(self, global: &Global) -> Outcome {
        let Self { lease, port, ttl, revoke } = self;
        let (target, lease) = choice::lease(global, lease).await?;
        let environment = &target.environment;
        let lease = lookup::lease(environment, &lease).await?;
        if revoke {
            environment.revoke(&lease, port).await?;
            if global.json {
                print::json(&json!({ "lease": lease.id, "port": port, "revoked": true }))?;
            }
            return Ok(0);
        }
        let preview = environment.expose(&lease, port, ttl).await?;
        if global.json {
            let url = preview.url;
            let expires_at = host_worker::shapes::timestamp(preview.expires_at);
            let lease = lease.id;
            let port = preview.port;
            print::json(
                &json!({ "lease": lease, "port": port, "url": url, "expiresAt": expires_at }),
            )?;
        } else {
            print::line(preview.url)?;
            let until = words::until(preview.expires_at);
            print::note(format!("whoever has this URL may visit; it expires {until}"));
        }
        Ok(0)
    }
}

fn port(text: &str) -> Result<u16, String> {
    let port = text.parse().map_err(|_| "give a port from 1 to 65535")?;
    check_port(port).map(|()| port)
}
