//! Removes the containers and images of one state folder that nothing in it names. An engine may
//! finish making one after its folder has gone, and a power cut may tear a plan.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use bollard::query_parameters::{ListContainersOptions, ListImagesOptions};
use bridge_wire::error::ErrorBody;
use serde::{Deserialize, Serialize};

use super::config::LABEL;
use super::engine::{Engine, explain};
use super::files::{REPOSITORY, remove_image};
use crate::sandbox::folder::ROOT;
use crate::sandbox::plan::{self, Plan};
use crate::sandbox::versioned;

const ENGINE_FILE: &str = "engine.json";
/// A plan is deepest in `private/BRIDGE/copies/KEY`.
const PLAN_DEPTH: u32 = 4;

/// The engine that a state folder last used. A bridge that has never used one asks none.
#[derive(Serialize, Deserialize)]
struct Used {
    address: String,
}

fn used_engine(state_dir: &Path) -> Option<String> {
    Some(versioned::read::<Used>(&state_dir.join(ENGINE_FILE)).ok()?.address)
}

pub fn remember_engine(state_dir: &Path, address: &str) {
    if used_engine(state_dir).as_deref() != Some(address) {
        let _ = versioned::write(&state_dir.join(ENGINE_FILE), Used { address: address.into() });
    }
}

pub async fn remove(state_dir: &Path) -> Result<(), ErrorBody> {
    let Some(address) = used_engine(state_dir) else { return Ok(()) };
    let engine = Engine::connect(&address).await?;
    let failed = |error| ErrorBody::invalid(explain(&error));
    let is_ours = |labels: &HashMap<String, String>| {
        labels.get(LABEL).is_some_and(|it| Path::new(it).ancestors().nth(2) == Some(state_dir))
    };
    let filters = Some(HashMap::from([("label".into(), vec![LABEL.into()])]));
    let options =
        ListContainersOptions { all: true, filters: filters.clone(), ..Default::default() };
    let containers = engine.api.list_containers(Some(options)).await.map_err(failed)?;
    let containers = containers.into_iter().filter(|it| it.labels.as_ref().is_some_and(is_ours));
    let containers = containers.flat_map(|it| it.names.unwrap_or_default());
    let mut strays: HashSet<String> = containers.map(|it| it.replace('/', "")).collect();
    let options = ListImagesOptions { filters, ..Default::default() };
    let images = engine.api.list_images(Some(options)).await.map_err(failed)?;
    for tag in images.iter().filter(|it| is_ours(&it.labels)).flat_map(|it| &it.repo_tags) {
        strays.extend(
            tag.strip_prefix(REPOSITORY).and_then(|it| it.strip_prefix(':')).map(Into::into),
        );
    }
    // A container that a person has made from one of our images has the label too.
    strays.retain(|name| Plan::is_name(name));
    // A plan is written before what it names, and a copy's is renamed twice: each look may miss it
    // once.
    for _ in 0..3 {
        spare_planned(state_dir, PLAN_DEPTH, &mut strays);
    }
    for name in strays {
        engine.remove(&name).await?;
        remove_image(&engine, &name).await?;
    }
    Ok(())
}

fn spare_planned(folder: &Path, depth: u32, strays: &mut HashSet<String>) {
    if folder.join(plan::NAME).exists() {
        match Plan::read(folder) {
            Ok(plan) => _ = strays.remove(&plan.name),
            // It could name any of them.
            Err(_) => strays.clear(),
        }
    } else if depth > 0 && !folder.join(ROOT).exists() && !strays.is_empty() {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for inner in entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_file())) {
            spare_planned(&inner.path(), depth - 1, strays);
        }
    }
}
