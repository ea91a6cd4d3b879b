//! Stops or removes what a sandbox has outside its processes. Its keeper does this, and its bridge
//! does it again, in case the keeper was killed.

use std::fs;
use std::io;
use std::path::Path;

use bridge_transfer::remove_tree;

use super::docker::engine::Engine;
use super::docker::files;
use super::folder::{EGRESS, HANDOVER, ROOT, SEED, STATIC_RUNNER};
use super::plan::{self, Plan};
use super::{cgroup, fate};
use crate::disk::aside;

/// Leaves nothing running, and the files as they are.
pub async fn stop(folder: &Path) -> io::Result<()> {
    stop_container(&Plan::read(folder).unwrap_or_default()).await?;
    let folder = folder.to_owned();
    aside(move || cgroup::remove(&folder)).await
}

pub async fn stop_container(plan: &Plan) -> io::Result<()> {
    let Some(container) = &plan.container else { return Ok(()) };
    let stopped = async { Engine::connect(&container.engine).await?.stop(&plan.name).await };
    stopped.await.map_err(io::Error::other)
}

/// Removes from a stopped sandbox's folder what belonged to that one run.
pub fn reset(folder: &Path) -> io::Result<()> {
    // The engine mounts the last two to read a stopped container's volumes.
    let spared = [ROOT, SEED, EGRESS, plan::NAME, fate::KEEP, HANDOVER, STATIC_RUNNER];
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !spared.iter().any(|it| entry.file_name() == *it) {
            remove_tree(&entry.path())?;
        }
    }
    Ok(())
}

/// The folder goes last, since it is the only record of the rest.
pub async fn remove(folder: &Path) -> io::Result<()> {
    if !fs::exists(folder)? {
        return Ok(());
    }
    fate::give_up(folder)?;
    // Only a power cut tears a plan, and its container is then swept as a stray.
    if let Ok(Plan { name, container: Some(container), .. }) = Plan::read(folder) {
        let removed = async {
            let engine = Engine::connect(&container.engine).await?;
            engine.remove(&name).await?;
            files::remove_image(&engine, &name).await
        };
        removed.await.map_err(io::Error::other)?;
    }
    let folder = folder.to_owned();
    let remove_files = move || {
        cgroup::remove(&folder)?;
        // A bridge finds a keeper by the expiry file, so that outlasts the long part.
        remove_tree(&folder.join(ROOT))?;
        remove_tree(&folder)
    };
    aside(remove_files).await
}
