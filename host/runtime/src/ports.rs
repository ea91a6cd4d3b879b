//! The WIT's `ports` and `egress`: the ways into a sandbox, and the ways out of it.

use std::time::Duration;

use bridge_wire::command::{CONNECT_SOCKET, MAX_TIMEOUT_MS, NOT_LISTENING};

use crate::bindings::{Certificate, Command, Ingress, Lease, Preview, Status, Traffic};
use crate::console::Console;
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::{Error, ErrorKind, Result};

/// A connection has no time limit of its own, so this only has to outlast any lease.
const CONNECTION_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);
/// The exit status of a program that the runner can't find.
const NOT_FOUND: i32 = 127;

impl Environment {
    /// Joins the console to a TCP port in the sandbox. The [`Peer`](crate::Peer)'s events end when
    /// the other side stops sending, and the call returns once both sides have.
    pub async fn connect(&self, lease: &Lease, port: u16, console: Console) -> Result<()> {
        let console = console.ending_with_stdout();
        Ok(invoke!(self, CONNECTION_LIMIT, ports.call_connect(lease, port; console))?)
    }

    /// As [`connect`](Self::connect), to a Unix socket. A relative path starts from the workspace.
    pub async fn connect_socket(&self, lease: &Lease, path: &str, console: Console) -> Result<()> {
        let command =
            Command { timeout_ms: Some(MAX_TIMEOUT_MS), ..Command::new([CONNECT_SOCKET, path]) };
        let id = &lease.id;
        match self.execute(lease, &command, console.ending_with_stdout()).await? {
            Status::Exited(0) => Ok(()),
            Status::Exited(NOT_LISTENING) => Err(Error::other(
                "not_listening",
                format!("nothing can be reached at the socket {path} in lease {id}"),
            )),
            Status::Exited(NOT_FOUND) => {
                let message = format!(
                    "lease {id} was started by an earlier release, and can't connect to a Unix socket"
                );
                Err(Error::new(ErrorKind::Unsupported, "unsupported", message)
                    .with_hint("acquire a new lease, or have the server listen on a port"))
            }
            _ => Err(Error::other(
                "connection_reset",
                format!("the connection to the socket {path} in lease {id} was cut short"),
            )),
        }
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

    /// Opens a port to whoever has the result's headers, for as long as the lease lives.
    pub async fn open_ingress(&self, lease: &Lease, port: u16) -> Result<Ingress> {
        Ok(invoke!(self, self.usual_limit(), ports.call_open_ingress(lease, port))?)
    }

    /// What must be trusted to reach an ingress; none if the bridge has a public certificate.
    pub async fn ingress_certificate(&self) -> Result<Option<Certificate>> {
        Ok(invoke!(self, RESUME_LIMIT, ports.call_ingress_certificate())?)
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

    /// Protects more variables of a live lease, each for its hosts. Look the lease up again afterwards.
    pub async fn protect_also(
        &self,
        lease: &Lease,
        variables: &[(String, Vec<String>)],
    ) -> Result<()> {
        Ok(invoke!(self, RESUME_LIMIT, egress.call_protect(lease, variables))?)
    }
}
