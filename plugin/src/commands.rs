//! Running commands, whichever bridge the lease is on.

use bridge_wire::command::{Control, Start};

use crate::call::Call;
use crate::dialect::{self, native::session::Session};
use crate::error::{Error, Result};
use crate::memory_console::MemoryConsole;
use crate::platform::Console;
use crate::secrets;
use crate::types::lease::Lease;
use crate::wit::{Command, Status};

pub async fn execute(
    call: &Call<'_>,
    lease: &Lease,
    command: Command,
    console: &dyn Console,
) -> Result<Status> {
    let mut start = prepare(call, lease, command)?;
    if !lease.is_native() {
        // Such a lease protects nothing, so this refuses any variable that the config protects.
        secrets::take_from_start(call, lease, &mut start)?;
    }
    let (dialect, lease) = dialect::of(call, lease).await?;
    dialect.execute(call, &lease, start, console).await
}

/// Runs one of the provider's own commands, and gives the end of its output too.
pub async fn capture(call: &Call<'_>, lease: &Lease, command: Command) -> Result<(Status, String)> {
    let console = MemoryConsole::default();
    Ok((execute(call, lease, command, &console).await?, console.text()))
}

pub async fn start(call: &Call<'_>, lease: &Lease, id: &str, command: Command) -> Result<()> {
    let stdin_open = command.terminal.is_some();
    let start = Start { detached: true, stdin_open, ..prepare(call, lease, command)? };
    session(call, lease, id, &MemoryConsole::default())?.start(start).await
}

pub async fn attach(
    call: &Call<'_>,
    lease: &Lease,
    id: &str,
    offset: u64,
    console: &dyn Console,
) -> Result<Status> {
    session(call, lease, id, console)?.attach(offset).await
}

pub async fn send_keys(
    call: &Call<'_>,
    lease: &Lease,
    id: &str,
    offset: u64,
    keys: Vec<u8>,
) -> Result<u64> {
    session(call, lease, id, &MemoryConsole::default())?.send_keys(offset, keys).await
}

pub async fn signal(call: &Call<'_>, lease: &Lease, id: &str, control: Control) -> Result<()> {
    session(call, lease, id, &MemoryConsole::default())?.control(control).await
}

fn session<'a>(
    call: &'a Call<'a>,
    lease: &'a Lease,
    id: &str,
    console: &'a dyn Console,
) -> Result<Session<'a>> {
    Session::new(call, lease, &id.parse().map_err(Error::invalid_request)?, console)
}

/// Fills in the defaults, and refuses what could not run before anything is sent.
pub(crate) fn prepare(call: &Call, lease: &Lease, command: Command) -> Result<Start> {
    if command.terminal.is_some() && !lease.is_native() {
        return Err(Error::needs_our_bridge("a terminal"));
    }
    let config = &call.config;
    let workspace = lease.remote_cwd.as_deref().unwrap_or(config.requested_cwd.as_str());
    let cwd = match command.cwd.filter(|cwd| !cwd.is_empty()) {
        Some(cwd) if cwd.starts_with('/') => cwd,
        Some(cwd) => format!("{workspace}/{cwd}"),
        None => workspace.into(),
    };
    let session = &config.session_id.0;
    let label = match command.control_traffic {
        true => Some(format!("{session}-bridge")),
        false => config.session_strategy.is_named().then(|| session.clone()),
    };
    let mut start = Start {
        argv: command.argv,
        cwd: Some(cwd),
        timeout_ms: command.timeout_ms.unwrap_or(config.timeout_ms.0),
        terminal: command.terminal,
        label,
        is_control: command.control_traffic,
        ..Start::default()
    };
    // Collecting into a map would put a sort into the component.
    start.env.extend(command.env);
    start.check().map_err(Error::invalid_request)?;
    Ok(start)
}
