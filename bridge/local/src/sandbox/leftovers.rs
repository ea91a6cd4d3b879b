//! Removes what a sandbox has outside its processes. Its keeper does this, and its bridge does it
//! again, in case the keeper was killed.

use std::io;
use std::path::Path;

use super::cgroup;
use super::docker::engine::Engine;
use super::folder::ROOT;
use super::plan::Plan;
use super::remove::remove_tree;

/// The folder goes last, since it is the only record of the rest.
pub async fn remove(folder: &Path) -> io::Result<()> {
    if !std::fs::exists(folder)? {
        return Ok(());
    }
    // Only a power cut tears a plan, and an engine removes our containers when it starts again.
    if let Ok(Plan { name, container: Some(container), .. }) = Plan::read(folder) {
        let removed = async { Engine::connect(&container.engine).await?.remove(&name).await };
        removed.await.map_err(io::Error::other)?;
    }
    let folder = folder.to_owned();
    let remove_files = move || {
        cgroup::remove(&folder)?;
        // A bridge finds a keeper by the expiry file, so that outlasts the long part.
        remove_tree(&folder.join(ROOT))?;
        remove_tree(&folder)
    };
    tokio::task::spawn_blocking(remove_files).await?
}
