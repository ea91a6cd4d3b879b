//! A runner in a container.
//!
//! An engine passes no descriptor in, so the runner connects to a socket of its keeper's and is
//! handed them, with its key and variables, which the engine thus never sees. It then exits as soon
//! as that connection closes. Requests never go through the engine, and the runner has no port.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use bollard::errors::Error;
use bollard::query_parameters::EventsOptions;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;
use bridge_wire::spec::Network;
use futures_util::StreamExt;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::backend::{Backend, Start, cause_of_exit};
use crate::disk::if_found;
use crate::sandbox::docker::engine::{Engine, explain, refused};
use crate::sandbox::docker::{config, files};
use crate::sandbox::expiry::now_ms;
use crate::sandbox::folder::{HANDOVER, short_path};
use crate::sandbox::plan::Container;
use crate::sandbox::refusal::{io_failure, not_started};

/// How long the runner may take to connect, and the engine to say why it stopped.
const ANSWER_LIMIT: Duration = Duration::from_secs(20);

pub struct InContainer {
    container: Container,
    running: Option<Running>,
}

struct Running {
    connection: UnixStream,
    cause: JoinHandle<StopCause>,
}

impl InContainer {
    pub fn new(container: Container) -> Self {
        Self { container, running: None }
    }
}

impl Backend for InContainer {
    async fn start(&mut self, start: Start<'_>) -> Result<(), ErrorBody> {
        let Start { folder, plan, listener, stderr, key, setup } = start;
        let engine = Engine::connect(&self.container.engine).await?;
        let network = match self.container.network {
            Network::Shared => "host".into(),
            Network::Private => engine.private_network().await.map_err(refused)?,
            Network::None => "none".into(),
        };
        let handover = listen(folder).map_err(io_failure)?;
        let body = config::body(folder, &self.container, plan, network);
        let id = files::container(&engine, folder, plan, body).await?;
        engine.api.start_container(&id, None).await.map_err(refused)?;
        let mut cause = tokio::spawn(wait(engine, id));
        let accepted = tokio::select! {
            biased;
            accepted = timeout(ANSWER_LIMIT, handover.accept()) => accepted.ok(),
            _ = &mut cause => None,
        };
        let (mut connection, _) = accepted.and_then(Result::ok).ok_or_else(|| {
            not_started("the runner in the container did not reach its keeper").with_hint(
                "the engine must run on this machine's own kernel, which Docker Desktop's does \
                 not, and the state folder must not be mounted `noexec`",
            )
        })?;
        bridge_runner::handover::give(
            &mut connection,
            [listener.as_fd(), stderr.as_fd()],
            key,
            setup,
        )
        .await
        .map_err(io_failure)?;
        self.running = Some(Running { connection, cause });
        Ok(())
    }

    async fn stopped(&mut self) -> StopCause {
        let Some(Running { connection, cause }) = &mut self.running else {
            return StopCause::Unknown;
        };
        // The engine may restart and leave the container running, so its word is not the sign.
        while let Ok(1..) = connection.read(&mut [0]).await {}
        timeout(ANSWER_LIMIT, cause).await.ok().and_then(Result::ok).unwrap_or(StopCause::Unknown)
    }

    /// Closes the connection, which ends the container even while the engine is down.
    async fn end(self) {}
}

fn listen(folder: &Path) -> io::Result<UnixListener> {
    let opened = File::open(folder)?;
    if_found(fs::remove_file(folder.join(HANDOVER)))?;
    let listener = UnixListener::bind(short_path(&opened, HANDOVER))?;
    // An engine may map the container's root to any user. Only the container can reach the socket,
    // since the folders above it are closed.
    fs::set_permissions(folder.join(HANDOVER), Permissions::from_mode(0o666))?;
    Ok(listener)
}

/// Waits for the container to stop, and asks why it did.
async fn wait(engine: Engine, id: String) -> StopCause {
    let code = match std::pin::pin!(engine.api.wait_container(&id, None)).next().await {
        Some(Ok(response)) => response.status_code,
        Some(Err(Error::DockerContainerWaitError { code, .. })) => code,
        Some(Err(error)) => {
            let message = format!("the container engine failed: {}", explain(&error));
            return StopCause::Platform { message };
        }
        None => return StopCause::Platform { message: "the container engine stopped".into() },
    };
    // The container's own state would also tell of a command that was killed long ago.
    let time = |ms: u64| Some(format!("{}.{:03}", ms / 1000, ms % 1000));
    let filters = [("container".into(), vec![id]), ("event".into(), vec!["oom".into()])];
    let (since, until) = (time(now_ms() - 3_000), time(now_ms()));
    let options = EventsOptions { since, until, filters: Some(HashMap::from(filters)) };
    let mut kills = std::pin::pin!(engine.api.events(Some(options)));
    cause_of_exit(code as i32, code == 137 && matches!(kills.next().await, Some(Ok(_))))
}
