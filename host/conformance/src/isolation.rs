//! Checks of what a sandbox must not reach or see.

use anyhow::{Context, Result, ensure};
use bridge_wire::{BRIDGE_HEADER, PREFIX};
use host_sandbox::{Command, Environment, Lease};
use serde_json::json;

use crate::fixture::{Fixture, Inconclusive, succeeded};

/// A token of fewer bytes turns up inside other text by chance.
const DISTINCT_TOKEN_BYTES: usize = 8;

/// It aims at the bridge under test alone: a check must not reach out to anybody else's server.
pub async fn closed_network(fixture: &Fixture) -> Result<()> {
    let saved = fixture.saved.get().context("the config has not been saved")?;
    let url = format!("{}{PREFIX}/health", saved["bridgeBaseUrl"].as_str().unwrap_or_default());
    let (closed, lease) = &fixture.open(json!({ "enableInternet": false })).await?;
    ensure!(!reaches(closed, lease, &url).await?, "its network is open: it reached {url}");
    // That may be for want of curl, or since the address means something else in a sandbox. So
    // either there is no route out at all, or the same request must succeed from an open sandbox.
    let routes = Command::new(["tail", "-n", "+2", "/proc/net/route"]);
    let mut is_proven = succeeded(closed.output(lease, &routes, b"").await?)?.is_empty();
    fixture.tidy().await?;
    if !is_proven {
        let (open, lease) = &fixture.open(json!({ "enableInternet": true })).await?;
        is_proven = reaches(open, lease, &url).await?;
        fixture.tidy().await?;
    }
    let reason = format!("curl is missing, or can't reach {url} from an open sandbox either");
    ensure!(is_proven, Inconclusive(reason));
    Ok(())
}

/// Whether the bridge itself answers, and not a filter on the way. No token is sent.
async fn reaches(environment: &Environment, lease: &Lease, url: &str) -> Result<bool> {
    let curl = ["curl", "-q", "-si", "--noproxy", "*", "--max-time", "10", url];
    let reply = environment.output(lease, &Command::new(curl), b"").await?.stdout;
    Ok(String::from_utf8_lossy(&reply).to_lowercase().contains(&format!("\n{BRIDGE_HEADER}:")))
}

pub async fn token_is_hidden(fixture: &Fixture) -> Result<()> {
    let config = fixture.host.provider().normalize(&fixture.typed).await?.0;
    let token = config["bridgeAuthToken"].as_str().context("the config has no token")?;
    let seen =
        fixture.sh("env; cat /proc/$PPID/environ /proc/$PPID/cmdline 2> /dev/null; true").await?;
    let doubt = match token.len() {
        ..DISTINCT_TOKEN_BYTES => ", though with a token this short that may be chance",
        _ => "",
    };
    ensure!(!holds(&String::from_utf8_lossy(&seen), token), "a command can see it{doubt}");
    ensure!(!holds(&fixture.host.transcript().join("\n"), token), "it is in the transcript{doubt}");
    Ok(())
}

/// A short token counts only as the whole of a variable's value, an argument, a string or a header.
fn holds(text: &str, token: &str) -> bool {
    text.match_indices(token).any(|(at, _)| {
        let before = &text[..at];
        let after = &text[at + token.len()..];
        let begins = before.ends_with(['=', '"', '\0']) || before.ends_with("Bearer ");
        let ends = after.is_empty() || after.starts_with(['\n', '"', '\\', '\0']);
        token.len() >= DISTINCT_TOKEN_BYTES || begins && ends
    })
}
