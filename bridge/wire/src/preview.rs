//! Messages about previews: ports of a sandbox that a browser can visit.

use serde::{Deserialize, Serialize};

use crate::ids::Generation;
use crate::runner;

/// How long a preview lasts unless its maker says otherwise.
pub const USUAL_TTL_MS: u64 = 24 * 3_600_000;
pub const LONGEST_TTL_MS: u64 = 7 * USUAL_TTL_MS;
/// How many ports of one lease may have a preview.
pub const MOST_PREVIEWS: usize = 32;

/// The body of `POST …/previews`. A port that has a preview keeps its URL, and takes the new `ttl_ms`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expose {
    pub port: u16,
    /// Random: whoever knows it may visit.
    pub token: Generation,
    /// Its host must begin with [`label`] and a dot. Only the client knows what comes after.
    pub url: String,
    pub ttl_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub port: u16,
    /// Only in the reply to an [`Expose`].
    pub url: Option<String>,
    pub expires_at: u64,
}

/// The first part of a preview's host name.
pub fn label(port: u16, token: &Generation) -> String {
    format!("{port}-{token}")
}

/// The port and the token in a host name, if it has the shape of a preview's.
pub fn parse_host(host: &str) -> Option<(u16, Generation)> {
    let (port, token) = host.split_once('.')?.0.split_once('-')?;
    Some((port.parse().ok()?, token.to_ascii_lowercase().parse().ok()?))
}

/// The same, of a preview's URL.
pub fn parse_url(url: &str) -> Option<(u16, Generation)> {
    parse_host(url.split_once("://")?.1)
}

/// Says what, if anything, keeps a client from reaching this port of a sandbox.
pub fn check_port(port: u16) -> Result<(), String> {
    match port {
        0 => Err("0 is not a port: use one from 1 to 65535".into()),
        runner::PORT => Err(format!(
            "port {port} is the sandbox's runner's own: have your server listen on another"
        )),
        _ => Ok(()),
    }
}

/// The short page that a visitor gets in place of a server's. `html` is not escaped.
pub fn page(html: &str) -> String {
    format!(
        "<!doctype html><meta charset=utf-8><title>Sandbox preview</title>\
         <p style=\"font:1.1em system-ui;max-width:36em;margin:4em auto\">{html}</p>\n"
    )
}
