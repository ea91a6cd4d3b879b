//! Finding the user's container engine, and what is asked of it apart from running a container.

use std::collections::HashMap;
use std::error::Error as _;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::NetworkCreateRequest;
use bollard::query_parameters::{ListNetworksOptions, RemoveContainerOptions};
use bridge_wire::error::ErrorBody;
use rustix::fs::{Access, access};

use super::config::LABEL;
use crate::disk;
use crate::sandbox::programs::runtime_folder;
use crate::sandbox::refusal::{not_started, unsupported};

/// The one network of all private sandboxes on Docker, in which no container can reach another.
const NETWORK: &str = "host-harness-private";
/// How long a request may take. One for a commit is answered only when all is copied.
const REQUEST_LIMIT: Duration = Duration::from_secs(3600);
/// How long to wait for a container to stop or go.
const REMOVAL_LIMIT: Duration = Duration::from_secs(60);
const HOW_TO_GET_ONE: &str = "start Docker, or Podman's socket with `systemctl --user start \
    podman.socket`; DOCKER_HOST names an engine's socket if it is elsewhere";

/// `DOCKER_HOST`, or else the first of the usual sockets that this user may use.
pub fn address() -> Result<String, ErrorBody> {
    if let Some(host) = std::env::var("DOCKER_HOST").ok().filter(|it| !it.trim().is_empty()) {
        return Ok(host.trim().into());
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
    /// Podman's major version, if that is what it is.
    podman: Option<u32>,
    /// The folder of its socket, which all who use it can see.
    folder: Option<PathBuf>,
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
        let components = api.version().await.map_err(unreachable)?.components;
        let podman = components.into_iter().flatten().find(|it| it.name.starts_with("Podman"));
        let podman = podman.and_then(|it| it.version.split('.').next()?.parse().ok());
        let socket = Path::new(address.trim_start_matches("unix://"));
        Ok(Self { api, podman, folder: socket.parent().map(Into::into) })
    }

    /// For requests that copy files.
    pub fn patient(&self) -> Docker {
        self.api.clone().with_timeout(REQUEST_LIMIT)
    }

    /// The network mode that has the internet and reaches no other sandbox.
    pub async fn private_network(&self) -> Result<String, Error> {
        match self.podman {
            Some(5..) => return Ok("pasta".into()),
            Some(_) => return Ok("slirp4netns".into()),
            None => {}
        }
        if let Some(id) = self.find_network().await? {
            return Ok(id);
        }
        // An older Docker lets two networks that are made at once have one name, and can then start
        // no container in either. So keepers take turns, and look again.
        let folder = self.folder.clone().unwrap_or_default();
        let _turn = disk::aside(|| File::open(folder).and_then(|it| it.lock().map(|()| it))).await;
        if let Some(id) = self.find_network().await? {
            return Ok(id);
        }
        let option = ("com.docker.network.bridge.enable_icc".into(), "false".into());
        let request = NetworkCreateRequest {
            name: NETWORK.into(),
            options: Some([option].into()),
            // So that a prune that spares sleepers spares their network too.
            labels: Some([(LABEL.into(), String::new())].into()),
            ..Default::default()
        };
        match self.api.create_network(request).await {
            Ok(created) => Ok(created.id),
            // Another keeper may have been quicker.
            Err(error) => self.find_network().await?.ok_or(error),
        }
    }

    async fn find_network(&self) -> Result<Option<String>, Error> {
        let filters = Some(HashMap::from([("name".into(), vec![NETWORK.into()])]));
        let networks = self.api.list_networks(Some(ListNetworksOptions { filters })).await?;
        let ours = networks.into_iter().filter(|it| it.name.as_deref() == Some(NETWORK));
        Ok(ours.filter_map(|it| it.id).min())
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
