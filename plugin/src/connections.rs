//! Byte streams into a sandbox. Each is a command that is built into the runner.

use bridge_wire::capability;
use bridge_wire::command::{MAX_TIMEOUT_MS, NOT_LISTENING, Start, Tool};
use bridge_wire::preview::check_port;

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::session::Session;
use crate::error::{Error, Kind, Result};
use crate::platform::Console;
use crate::types::lease::Lease;
use crate::wit::Status;

/// See WIT's `connect`.
pub async fn connect(
    call: &Call<'_>,
    lease: &Lease,
    port: u16,
    console: &dyn Console,
) -> Result<()> {
    check_port(port).map_err(Error::invalid_request)?;
    let id = &lease.id;
    match run(call, lease, Tool::Connect { port }, console).await {
        Ok(Status::Exited(0)) => Ok(()),
        Ok(Status::Exited(NOT_LISTENING)) => {
            let message = format!("nothing is listening on port {port} in lease {id}");
            Err(Error::new(Kind::Other, "not_listening", message)
                .with_hint(format!("`host-harness lease show {id}` lists the ports that are")))
        }
        Ok(status) => {
            let how =
                if status == Status::TimedOut { "reached its time limit" } else { "was reset" };
            let message = format!("the connection to port {port} in lease {id} {how}");
            Err(Error::new(Kind::Other, "connection_reset", message))
        }
        Err(error) if error.code == "too_many_commands" => {
            let message = format!("lease {id} has as many connections as it may");
            Err(Error::new(Kind::AtCapacity, "too_many_connections", message)
                .with_hint("close some, and try again"))
        }
        Err(error) => Err(error),
    }
}

/// See WIT's `sftp`.
pub async fn sftp(call: &Call<'_>, lease: &Lease, console: &dyn Console) -> Result<()> {
    match run(call, lease, Tool::Sftp, console).await? {
        Status::Exited(0) => Ok(()),
        status => {
            let message = format!("the SFTP server in lease {} {status}", lease.id);
            Err(Error::new(Kind::Other, "connection_reset", message))
        }
    }
}

pub async fn run(
    call: &Call<'_>,
    lease: &Lease,
    tool: Tool,
    console: &dyn Console,
) -> Result<Status> {
    capabilities::require_for(lease, capability::PORTS)?;
    let cwd = lease.remote_cwd.clone().filter(|_| !matches!(tool, Tool::Connect { .. }));
    // The call's own budget shortens the timeout.
    let start = Start { tool: Some(tool), cwd, timeout_ms: MAX_TIMEOUT_MS, ..Start::default() };
    Session::unnamed(call, lease, console)?.run(start).await
}
