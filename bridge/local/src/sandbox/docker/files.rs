//! A container's files, beyond one run of it.
//!
//! A sandbox that sleeps is a stopped container, so a sleep adds no layer and a wake copies nothing.
//! A copy is an image and a seed. Each sandbox or copy has its own tag for its image, which the
//! engine thus keeps for as long as any of them needs it.

use std::fs;
use std::path::Path;

use bollard::errors::Error;
use bollard::models::{ContainerConfig, ContainerCreateBody, ContainerInspectResponse};
use bollard::query_parameters::{
    CommitContainerOptions, CreateContainerOptions, RemoveImageOptions, TagImageOptions,
};
use bridge_transfer::remove_tree;
use bridge_wire::error::ErrorBody;
use tokio::task::spawn_blocking;

use super::config::SHAPE_LABEL;
use super::engine::{Engine, explain, is_missing, refused, said};
use super::volumes::Volumes;
use crate::sandbox::folder::SEED;
use crate::sandbox::plan::Plan;
use crate::sandbox::refusal::{io_failure, lost, not_saved, unsupported};

/// With `localhost`, no engine looks for it in a registry.
pub const REPOSITORY: &str = "localhost/host-harness-files";
const SEED_DRAFT: &str = "seed.draft";

fn image(name: &str) -> String {
    format!("{REPOSITORY}:{name}")
}

fn failed(error: Error) -> ErrorBody {
    not_saved(said(error))
}

/// Tells a container or an image that has gone from an engine that has failed.
fn lost_or(other: fn(Error) -> ErrorBody) -> impl Fn(Error) -> ErrorBody {
    move |error| match is_missing(&error) {
        true => lost("the engine no longer has them, as after `docker system prune`"),
        false => other(error),
    }
}

/// Copies from one folder, with the name in its plan, to another. It returns the image's size.
pub async fn copy(
    engine: &Engine,
    (source, name): (&Path, &str),
    (folder, new_name): (&Path, &str),
) -> Result<Option<u64>, ErrorBody> {
    if source.join(SEED).exists() {
        let options = TagImageOptions { repo: Some(REPOSITORY.into()), tag: Some(new_name.into()) };
        engine.api.tag_image(&image(name), Some(options)).await.map_err(lost_or(failed))?;
        Volumes::share(&source.join(SEED), &folder.join(SEED)).map_err(not_saved)?;
    } else {
        let found = engine.api.inspect_container(name, None).await.map_err(lost_or(failed))?;
        commit(engine, name, &found, (folder, new_name)).await?;
    }
    let made = engine.api.inspect_image(&image(new_name)).await.map_err(failed)?;
    Ok(made.size.map(i64::unsigned_abs))
}

async fn commit(
    engine: &Engine,
    name: &str,
    found: &ContainerInspectResponse,
    (folder, new_name): (&Path, &str),
) -> Result<(), ErrorBody> {
    let draft = folder.join(SEED_DRAFT);
    Volumes::of(found)?.save(engine, name, &draft).await.map_err(not_saved)?;
    let options = CommitContainerOptions {
        container: Some(name.into()),
        repo: Some(REPOSITORY.into()),
        tag: Some(new_name.into()),
        // It has stopped, or is paused already.
        pause: false,
        ..Default::default()
    };
    engine.patient().commit_container(options, ContainerConfig::default()).await.map_err(failed)?;
    fs::rename(draft, folder.join(SEED)).map_err(not_saved)
}

/// The id of a container that is as `body` says, has the sandbox's files, and does not run yet.
pub async fn container(
    engine: &Engine,
    folder: &Path,
    plan: &Plan,
    mut body: ContainerCreateBody,
) -> Result<String, ErrorBody> {
    let name = &plan.name;
    let seed = folder.join(SEED);
    let create = |body| async move {
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        engine.api.create_container(Some(options), body).await.map(|created| created.id)
    };
    if !plan.resumes {
        return create(body).await.map_err(refused);
    }
    let is_remade = !fs::exists(&seed).map_err(io_failure)?;
    if is_remade {
        let found = engine.api.inspect_container(name, None).await.map_err(lost_or(refused))?;
        let labels =
            [found.config.as_ref().and_then(|it| it.labels.as_ref()), body.labels.as_ref()];
        let [had, wanted] = labels.map(|labels| labels?.get(SHAPE_LABEL));
        if had == wanted {
            return Ok(name.clone());
        }
        // The state folder has moved, say.
        commit(engine, name, &found, (folder, name)).await?;
        let _ = spawn_blocking(rustix::fs::sync).await;
    }
    engine.api.inspect_image(&image(name)).await.map_err(lost_or(refused))?;
    let volumes = Volumes::read(&seed).map_err(io_failure)?;
    volumes.mount(&mut body)?;
    body.image = Some(image(name));
    engine.remove(name).await?;
    let id = create(body).await.map_err(refused)?;
    volumes.restore(engine, &id, &seed).await.map_err(io_failure)?;
    if is_remade {
        let _ = spawn_blocking(rustix::fs::sync).await;
    }
    let used = folder.join(SEED_DRAFT);
    fs::rename(seed, &used).and_then(|()| remove_tree(&used)).map_err(io_failure)?;
    Ok(id)
}

/// Removes a sandbox's or a copy's tag, if it has one.
pub async fn remove_image(engine: &Engine, name: &str) -> Result<(), ErrorBody> {
    let options = RemoveImageOptions { force: true, ..Default::default() };
    match engine.patient().remove_image(&image(name), Some(options), None).await {
        Err(error) if !is_missing(&error) => Err(unsupported(
            format!("the image {} can't be removed: {}", image(name), explain(&error)),
            "look at the engine's log",
        )),
        _ => Ok(()),
    }
}
