//! Finding the *work* in a sandbox: the files that git would list, and the commits, which its owner lacks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bridge_transfer::NotWork;
use host_runtime::{Command, Environment, Error, ErrorKind, LeaseView, Result, SLOW_CALL, Status};

use crate::git::{Channel, bundle_commits, note_all_fetched};
use crate::saved::{Draft, SavedWork};
use crate::workspace::Workspace;

/// What can be installed again, and the host's own files, which have its keys.
pub const NOT_WORK: [&str; 3] = ["node_modules", ".paperclip-runtime", ".evermore-runtime"];
/// The status of a command in an image that has no shell.
const NO_SHELL: Status = Status::Exited(127);

/// Where in a workspace there may be work.
struct Places {
    not_work: NotWork,
    /// The folder of each repository.
    repositories: Vec<PathBuf>,
}

/// None if there is no work.
pub async fn save(environment: &Environment, view: &LeaseView) -> Result<Option<SavedWork>> {
    let Some(places) = search(environment, view).await? else { return Ok(None) };
    let workspace = Workspace::of(environment, &view.lease)?;
    let mut draft = Draft::begin(environment, &view.lease.id, &workspace).await?;
    draft.files = workspace.rescue(draft.path(), places.not_work).await?;
    let channel = &Channel::new(environment, &view.lease);
    for repository in places.repositories {
        if bundle_commits(channel, &repository, &draft.next_bundle()).await? {
            draft.repositories.push(repository);
        }
    }
    draft.keep().await
}

pub async fn note_copied(environment: &Environment, view: &LeaseView) -> Result<()> {
    let Some(places) = search(environment, view).await? else { return Ok(()) };
    Workspace::of(environment, &view.lease)?.note_copied(places.not_work).await?;
    for repository in &places.repositories {
        note_all_fetched(&Channel::new(environment, &view.lease), repository).await?;
    }
    Ok(())
}

/// None if the workspace has nothing of its own. What is mounted is on this machine already.
async fn search(environment: &Environment, view: &LeaseView) -> Result<Option<Places>> {
    let workspace = view.lease.remote_cwd().unwrap_or_default();
    let mounts = view.spec.mounts.iter().map(|mount| Path::new(&mount.inside));
    if mounts.clone().any(|mount| Path::new(&workspace).starts_with(mount)) {
        return Ok(None);
    }
    let mounted = mounts.filter_map(|mount| mount.strip_prefix(&workspace).ok());
    let not_work = NotWork { names: &NOT_WORK, paths: mounted.map(Into::into).collect() };
    let script = ["sh", "-ec", include_str!("search.sh"), "sh", &workspace];
    let command = Command {
        cwd: Some("/".into()),
        // A sleeper is woken by it.
        timeout_ms: Some(SLOW_CALL.as_millis() as u64),
        control_traffic: true,
        ..Command::new(script.into_iter().chain(NOT_WORK))
    };
    let output = environment.output(&view.lease, &command, b"").await?;
    match output.status {
        Status::Exited(0) if output.stdout.is_empty() => return Ok(None),
        Status::Exited(0) | NO_SHELL => {}
        _ => {
            return Err(Error::new(
                ErrorKind::Other,
                "transfer_failed",
                "the workspace can't be read",
            ));
        }
    }
    let found = output.stdout.split(|&byte| byte == 0).map(|it| Path::new(OsStr::from_bytes(it)));
    let repositories = found
        .filter_map(|store| store.strip_prefix(".").ok()?.parent())
        .filter(|folder| !not_work.paths.iter().any(|mount| folder.starts_with(mount)))
        .map(Into::into)
        .collect();
    Ok(Some(Places { not_work, repositories }))
}
