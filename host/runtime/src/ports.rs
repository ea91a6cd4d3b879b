//! The WIT's `ports` and `egress`: the ways into a sandbox, and the ways out of it.

use std::time::Duration;

use crate::bindings::{Lease, Preview, Traffic};
use crate::console::Console;
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::Result;

/// A connection has no time limit of its own, so this only has to outlast any lease.
const CONNECTION_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);

impl Environment {
    /// Joins the console to a TCP port in the sandbox. The [`Peer`](crate::Peer)'s events end when
    /// the other side stops sending, and the call returns once both sides have.
    pub async fn connect(&self, lease: &Lease, port: u16, console: Console) -> Result<()> {
        let console = console.ending_with_stdout();
        Ok(invoke!(self, CONNECTION_LIMIT, ports.call_connect(lease, port; console))?)
    }

    /// As [`connect`](Self::connect), to an SFTP server that starts in the workspace.
    pub async fn sftp(&self, lease: &Lease, console: Console) -> Result<()> {
        let console = console.ending_with_stdout();
        Ok(invoke!(self, CONNECTION_LIMIT, ports.call_sftp(lease; console))?)
    }

    pub async fn expose(&self, lease: &Lease, port: u16, ttl_ms: Option<u64>) -> Result<Preview> {
        Ok(invoke!(self, RESUME_LIMIT, ports.call_expose(lease, port, ttl_ms))?)
    }

    pub async fn revoke(&self, lease: &Lease, port: u16) -> Result<()> {
        Ok(invoke!(self, RESUME_LIMIT, ports.call_revoke(lease, port))?)
    }

    /// A URL of a preview's shape that leads to no sandbox.
    pub async fn sample_url(&self) -> Result<String> {
        Ok(invoke!(self, RESUME_LIMIT, ports.call_sample_url())?)
    }

    /// The lease's allow-list, and the hosts that its sandbox has asked for.
    pub async fn traffic(&self, lease: &Lease) -> Result<Traffic> {
        Ok(invoke!(self, RESUME_LIMIT, egress.call_show(lease))?)
    }

    /// Adds to the lease's allow-list, which `close` empties first.
    pub async fn change_network(
        &self,
        lease: &Lease,
        allow: &[String],
        close: bool,
    ) -> Result<Traffic> {
        Ok(invoke!(self, RESUME_LIMIT, egress.call_change(lease, allow, close))?)
    }
}
