//! A runner in a container.
//!
//! An engine passes no descriptor in, so the runner connects to a socket of its keeper's and is
//! handed them, with its key and variables, which the engine thus never sees. It then exits as soon
//! as that connection closes. Requests never go through the engine, and the runner has no port.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::EventMessage;
use bollard::query_parameters::EventsOptions;
use bridge_runner::handover::give;
use bridge_runner::receive_descriptors;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;
use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::backend::{Backend, Start, cause_of_exit, has_survived};
use crate::sandbox::client::Client;
use crate::sandbox::docker::engine::{Engine, explain, refused};
use crate::sandbox::docker::{config, files};
use crate::sandbox::expiry::now_ms;
use crate::sandbox::folder::{HANDOVER, listen};
use crate::sandbox::refusal::{io_failure, not_started};

/// How long the runner may take to connect, and the engine to say why it stopped.
const ANSWER_LIMIT: Duration = Duration::from_secs(20);
/// An engine may hear of a kill after the exit that it caused.
const LATE_EVENT_MS: u64 = 1_000;

pub struct InContainer {
    connection: UnixStream,
    uplink: Option<OwnedFd>,
    api: Docker,
    id: String,
    exit: JoinHandle<Result<i32, String>>,
    /// No kill for memory before this time was the runner's.
    survived_until: u64,
}

impl Backend for InContainer {
    async fn start(start: &Start, listener: OwnedFd, stderr: OwnedFd) -> Result<Self, ErrorBody> {
        let Start { folder, plan, key, setup, .. } = start;
        let container = plan.container.as_ref().ok_or_else(|| not_started("no image was named"))?;
        let engine = Engine::connect(&container.engine).await?;
        // For every user, since an engine may map a container's root to any. Only the sandbox can
        // reach it, since the folders above are closed.
        let handover = listen(folder, HANDOVER, 0o666).map_err(io_failure)?;
        let body = config::body(folder, container, plan);
        let id = files::container(&engine, folder, plan, body).await?;
        let api = engine.api;
        let survived_until = now_ms();
        api.start_container(&id, None).await.map_err(refused)?;
        let mut exit = tokio::spawn(exit_code(api.clone(), id.clone()));
        let accepted = tokio::select! {
            biased;
            accepted = timeout(ANSWER_LIMIT, handover.accept()) => accepted.ok(),
            _ = &mut exit => None,
        };
        let (mut connection, _) = accepted.and_then(Result::ok).ok_or_else(|| {
            not_started("the runner in the container did not reach its keeper").with_hint(
                "the engine must run on this machine's own kernel, which Docker Desktop's does \
                 not, and the state folder must not be mounted `noexec`",
            )
        })?;
        let descriptors = [listener.as_fd(), stderr.as_fd()];
        give(&mut connection, descriptors, key, setup).await.map_err(io_failure)?;
        let uplink = match plan.has_gateway {
            true => Some(uplink_from(&connection).await.map_err(not_started)?),
            false => None,
        };
        Ok(Self { connection, uplink, api, id, exit, survived_until })
    }

    fn take_uplink(&mut self) -> Option<OwnedFd> {
        self.uplink.take()
    }

    async fn stopped(&mut self, runner: &Client) -> StopCause {
        let Self { connection, api, id, exit, survived_until, .. } = self;
        let watch_kills = async {
            let mut kills = pin!(memory_kills(api, id, *survived_until, None));
            while let Some(Ok(_)) = kills.next().await {
                let heard_at = now_ms();
                if has_survived(runner).await {
                    *survived_until = heard_at + 1;
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            // The engine may restart and leave the container running, so its word is not the sign.
            () = async { while let Ok(1..) = connection.read(&mut [0]).await {} } => {}
            never = watch_kills => never,
        }
        let cause = async {
            let code = match exit.await.ok()? {
                Ok(code) => code,
                Err(message) => return Some(StopCause::Platform { message }),
            };
            let mut kills =
                pin!(memory_kills(api, id, *survived_until, Some(now_ms() + LATE_EVENT_MS)));
            Some(cause_of_exit(code, code == 137 && matches!(kills.next().await, Some(Ok(_)))))
        };
        timeout(ANSWER_LIMIT, cause).await.ok().flatten().unwrap_or(StopCause::Unknown)
    }

    /// Closes the connection, which ends the container even while the engine is down.
    async fn end(self) {}
}

async fn uplink_from(runner: &UnixStream) -> io::Result<OwnedFd> {
    let plain = runner.as_fd().try_clone_to_owned()?.into();
    let received = runner.async_io(Interest::READABLE, || receive_descriptors(&plain, &mut [0]));
    let uplink = timeout(ANSWER_LIMIT, received).await?.ok().and_then(|mut it| it.pop());
    uplink.ok_or_else(|| io::Error::other("its runner ended"))
}

/// Waits for the container to stop. The error is why the engine gave no exit code.
async fn exit_code(api: Docker, id: String) -> Result<i32, String> {
    match pin!(api.wait_container(&id, None)).next().await {
        Some(Ok(response)) => Ok(response.status_code as i32),
        Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(code as i32),
        Some(Err(error)) => Err(format!("the container engine failed: {}", explain(&error))),
        None => Err("the container engine stopped".into()),
    }
}

/// The kills for memory between two times, or with no end. The container's own state would say only
/// that there has been one, even if that was a command's.
fn memory_kills(
    api: &Docker,
    id: &str,
    since_ms: u64,
    until_ms: Option<u64>,
) -> impl Stream<Item = Result<EventMessage, Error>> + use<> {
    let time = |ms: u64| format!("{}.{:03}", ms / 1000, ms % 1000);
    let filters = [("container".into(), vec![id.into()]), ("event".into(), vec!["oom".into()])];
    let since = Some(time(since_ms));
    let until = until_ms.map(time);
    api.events(Some(EventsOptions { since, until, filters: Some(HashMap::from(filters)) }))
}
