//! Finding the user's container engine, and what is asked of it apart from running a container.

use std::error::Error as _;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::RemoveContainerOptions;
use bridge_wire::error::ErrorBody;
use rustix::fs::{Access, access};

use super::context;
use crate::sandbox::programs::runtime_folder;
use crate::sandbox::refusal::{not_started, unsupported};

/// How long a request may take. One for a commit is answered only when all is copied.
const REQUEST_LIMIT: Duration = Duration::from_secs(3600);
/// How long to wait for a container to stop or go.
const REMOVAL_LIMIT: Duration = Duration::from_secs(60);
const HOW_TO_GET_ONE: &str = "start Docker, or Podman's socket with `systemctl --user start \
    podman.socket`; DOCKER_HOST names an engine's socket if it is elsewhere";

/// `DOCKER_HOST`, or that of the chosen Docker context, or else the first
/// of the usual sockets that this user may use.
pub fn address() -> Result<String, ErrorBody> {
    if let Some(host) = std::env::var("DOCKER_HOST").ok().filter(|it| !it.trim().is_empty()) {
        return Ok(host.trim().into());
    }
    if let Some(host) = context::address()? {
        return Ok(host);
    }
    let usual: [PathBuf; 4] = [
        "/var/run/docker.sock".into(),
        runtime_folder().join("docker.sock"),
        runtime_folder().join("podman/podman.sock"),
        "/run/podman/podman.sock".into(),
    ];
    let found = usual.iter().find(|it| access(*it, Access::WRITE_OK).is_ok());
    match found.or_else(|| usual.iter().find(|it| it.exists())) {
        Some(socket) => Ok(format!("unix://{}", socket.display())),
        None => Err(unsupported(
            "an image needs Docker or Podman, and neither is running",
            HOW_TO_GET_ONE,
        )),
    }
}

pub fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

/// The engine's own words, or else the innermost cause.
pub fn explain(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. }
        | Error::DockerStreamError { error: message } => message.trim().into(),
        _ => std::iter::successors(error.source(), |it| (*it).source())
            .last()
            .map_or_else(|| error.to_string(), ToString::to_string),
    }
}

pub fn said(error: Error) -> io::Error {
    io::Error::other(format!("the engine said: {}", explain(&error)))
}

pub fn refused(error: Error) -> ErrorBody {
    not_started(said(error))
}

#[derive(Clone)]
pub struct Engine {
    pub api: Docker,
}

impl Engine {
    pub async fn connect(address: &str) -> Result<Self, ErrorBody> {
        let unreachable = |error: Error| {
            let reason = explain(&error);
            let fix = match error {
                Error::UnsupportedURISchemeError { .. } => {
                    "the engine must run on this machine; set DOCKER_HOST to `unix://` and its socket"
                }
                _ if reason.contains("ermission denied") => {
                    "join the `docker` group and log in again, or use a rootless engine"
                }
                _ => HOW_TO_GET_ONE,
            };
            unsupported(format!("no container engine answers at {address}: {reason}"), fix)
        };
        let api = Docker::connect_with_host(address).map_err(unreachable)?;
        api.version().await.map_err(unreachable)?;
        Ok(Self { api })
    }

    /// For requests that copy files.
    pub fn patient(&self) -> Docker {
        self.api.clone().with_timeout(REQUEST_LIMIT)
    }

    /// Kills a container, and succeeds only once the engine says that it does not run.
    pub async fn stop(&self, name: &str) -> Result<(), ErrorBody> {
        insist(name, "stopped", || async {
            let state = self.api.inspect_container(name, None).await?.state;
            if state.and_then(|it| it.running) == Some(false) {
                return Ok(true);
            }
            self.api.kill_container(name, None).await.map(|()| false)
        })
        .await
    }

    /// Kills and removes a container, and succeeds only once the engine says that it has none such.
    pub async fn remove(&self, name: &str) -> Result<(), ErrorBody> {
        insist(name, "removed", || async {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            self.api.remove_container(name, Some(options)).await.map(|()| false)
        })
        .await
    }
}

/// Repeats `attempt` until it gives true, or finds no such container.
async fn insist<F: Future<Output = Result<bool, Error>>>(
    name: &str,
    outcome: &str,
    attempt: impl Fn() -> F,
) -> Result<(), ErrorBody> {
    let began = Instant::now();
    loop {
        let problem = match attempt().await {
            Ok(true) => return Ok(()),
            Err(error) if is_missing(&error) => return Ok(()),
            Ok(false) => "the engine still has it".into(),
            Err(error) => {
                tokio::time::sleep(Duration::from_millis(20)).await;
                explain(&error)
            }
        };
        if began.elapsed() > REMOVAL_LIMIT {
            let reason = format!("the container {name} can't be {outcome}: {problem}");
            return Err(unsupported(reason, "look at the engine's log"));
        }
    }
}
