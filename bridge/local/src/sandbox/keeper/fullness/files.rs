//! Where a sandbox's files are, and how much room they take there.

use std::path::PathBuf;
use std::time::Duration;

use bollard::Docker;
use bollard::models::{MountPoint, Volume};
use bollard::query_parameters::{DataUsageOptions, InspectContainerOptions};

use super::rule::Disk;
use super::walk::allocated_bytes;
use crate::sandbox::docker::engine::Engine;
use crate::sandbox::folder::ROOT;
use crate::sandbox::keeper::backend::Start;

pub enum Files {
    Folder(PathBuf),
    Container { api: Docker, name: String, engine_root: Option<PathBuf> },
}

impl Files {
    /// Waits for an engine that does not answer.
    pub async fn of(Start { folder, plan, .. }: &Start) -> Self {
        let Some(container) = &plan.container else { return Self::Folder(folder.join(ROOT)) };
        loop {
            if let Ok(Engine { api, .. }) = Engine::connect(&container.engine).await {
                let engine_root = api.info().await.ok().and_then(|it| it.docker_root_dir);
                let engine_root = engine_root.map(PathBuf::from);
                return Self::Container { api, name: plan.name.clone(), engine_root };
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// None if the disk can't be seen from here.
    pub fn disk(&self) -> Option<Disk> {
        match self {
            Self::Folder(root) => Disk::at(root),
            Self::Container { engine_root, .. } => Disk::at(engine_root.as_ref()?),
        }
    }

    /// None if they can't be measured now.
    pub async fn bytes(&self) -> Option<u64> {
        match self {
            Self::Folder(root) => allocated_bytes(root.clone()).await.ok(),
            Self::Container { api, name, .. } => container_bytes(api, name).await,
        }
    }
}

async fn container_bytes(api: &Docker, name: &str) -> Option<u64> {
    let options = InspectContainerOptions { size: true };
    let found = api.inspect_container(name, Some(options)).await.ok()?;
    let mut bytes = u64::try_from(found.size_rw.unwrap_or(0)).ok()?;
    for mount in found.mounts.iter().flatten().filter(|it| it.typ.as_deref() == Some("volume")) {
        bytes += volume_bytes(api, mount).await.unwrap_or(0);
    }
    Some(bytes)
}

/// An engine measures all of its volumes or none, so it is asked only if this one can't be read.
/// Its answer is understood from version 1.52 of its API.
async fn volume_bytes(api: &Docker, mount: &MountPoint) -> Option<u64> {
    if let Ok(bytes) = allocated_bytes(mount.source.as_ref()?.into()).await {
        return Some(bytes);
    }
    let options = DataUsageOptions { _type: None, verbose: true };
    let usage = api.df(Some(options)).await.ok()?;
    let volumes = usage.volume_usage?.items?.into_iter();
    let mut volumes = volumes.filter_map(|it| serde_json::from_value::<Volume>(it).ok());
    let volume = volumes.find(|it| Some(&it.name) == mount.name.as_ref())?;
    volume.usage_data?.size.try_into().ok()
}
