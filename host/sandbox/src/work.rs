//! Finding the *work* in a sandbox: the files that git would list, and the commits, which its owner lacks.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bridge_transfer::history::HOST_FOLDERS;
use bridge_transfer::{Rescued, WorkRules};
use host_runtime::{
    Command, Environment, Error, LeaseView, Result, SLOW_CALL, Snapshot, SnapshotState, Status,
};
use tokio::task::spawn_blocking;

use crate::git::{Channel, bundle_commits, fetched_into, note_all_copied};
use crate::saved::{SavedWork, Summary, VERSION, bundle};
use crate::words::now_ms;
use crate::workspace::{Workspace, state_folder};

/// What can be installed again, and the host's own files, which have its keys.
pub const NOT_WORK: [&str; 3] = ["node_modules", HOST_FOLDERS[0], HOST_FOLDERS[1]];
/// The status of a command in an image that has no shell.
const NO_SHELL: Status = Status::Exited(127);

/// Where in a workspace there may be work.
struct Places {
    files: WorkRules,
    /// The folder of each repository, or git's own for a submodule that is not checked out, and the
    /// place where it is checked out or would be.
    repositories: Vec<(PathBuf, PathBuf)>,
}

/// None if there is no work.
pub async fn save(environment: &Environment, view: &LeaseView) -> Result<Option<SavedWork>> {
    let Some(places) = search(environment, view).await? else { return Ok(None) };
    let workspace = Workspace::of(environment, &view.lease)?;
    let trusts_copy = has_its_snapshot(environment, view).await?;
    let draft = workspace.scratch().map_err(not_written)?;
    let synced = workspace.folder().await?;
    let Rescued { files, without_base } =
        workspace.rescue(draft.path(), places.files, trusts_copy).await?;
    let channel = &Channel::new(environment, &view.lease);
    let fetched = match synced.as_deref().filter(|_| !places.repositories.is_empty()) {
        Some(folder) => fetched_into(folder).await.unwrap_or_default(),
        None => Vec::new(),
    };
    let mut repositories = Vec::new();
    for (repository, place) in places.repositories {
        let bundle = &bundle(draft.path(), repositories.len());
        let own = synced.as_ref().map(|folder| folder.join(&place));
        if bundle_commits(channel, &repository, own.as_deref(), &fetched, trusts_copy, bundle)
            .await?
        {
            repositories.push(place.to_string_lossy().into());
        }
    }
    if files == 0 && repositories.is_empty() {
        return Ok(None);
    }
    let synced = synced.map(|folder| folder.to_string_lossy().into());
    let summary =
        Summary { version: VERSION, saved_at: now_ms(), synced, files, without_base, repositories };
    let state = state_folder(environment)?.to_owned();
    let lease = view.lease.id.clone();
    let kept = spawn_blocking(move || SavedWork::keep(draft, &state, lease, summary)).await;
    kept.unwrap_or_else(|cause| Err(cause.into())).map(Some).map_err(not_written)
}

/// False if the lease started from a snapshot that has since gone, or given its name to another.
async fn has_its_snapshot(environment: &Environment, view: &LeaseView) -> Result<bool> {
    let Some(name) = &view.spec.snapshot else { return Ok(true) };
    let snapshot = environment.list_snapshots().await?.into_iter().find(|it| it.name == *name);
    let age_ms = |it: &Snapshot| now_ms().saturating_sub(it.created_at);
    Ok(snapshot.is_some_and(|it| it.state == SnapshotState::Ready && age_ms(&it) >= view.age_ms))
}

pub fn not_written(cause: io::Error) -> Error {
    Error::other("transfer_failed", format!("the state folder can't be written: {cause}"))
}

pub async fn note_copied(environment: &Environment, view: &LeaseView) -> Result<()> {
    let Some(places) = search(environment, view).await? else { return Ok(()) };
    Workspace::of(environment, &view.lease)?.note_copied(places.files).await?;
    for (repository, _) in &places.repositories {
        note_all_copied(&Channel::new(environment, &view.lease), repository).await?;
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
    let mounted: Vec<PathBuf> = mounted.map(Into::into).collect();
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
            return Err(Error::other("transfer_failed", "the workspace can't be read"));
        }
    }
    let mut repositories: Vec<PathBuf> = Vec::new();
    let mut tracked = Vec::new();
    for record in output.stdout.split(|&byte| byte == 0).filter(|record| !record.is_empty()) {
        let path = Path::new(OsStr::from_bytes(record));
        match path.strip_prefix(".") {
            Ok(path) => repositories.extend(path.parent().map(Into::into)),
            Err(_) => tracked.extend(repositories.last().map(|folder| folder.join(path))),
        }
    }
    let is_own = |path: &PathBuf| !mounted.iter().any(|mount| path.starts_with(mount));
    tracked.retain(is_own);
    let places = repositories.iter().map(|it| (it.clone(), place_of(it, &repositories)));
    let is_wanted = |(folder, place): &(PathBuf, PathBuf)| {
        is_own(folder) && (folder == place || !repositories.contains(place))
    };
    let repositories = places.filter(is_wanted).collect();
    Ok(Some(Places { files: WorkRules { names: &NOT_WORK, mounted, tracked }, repositories }))
}

/// Where a repository is checked out, or would be: `a/b` for `.git/modules/a/modules/b`, if `all`
/// has `.git/modules/a`. Any other `modules` is a folder of the project's own.
fn place_of(repository: &Path, all: &[PathBuf]) -> PathBuf {
    let is_in_git = |path: &Path| path.iter().any(|part| part == ".git");
    let is_store = |it: &&Path| it.ends_with(".git") || is_in_git(it) && all.contains(&it.into());
    let Some(store) = repository.ancestors().skip(1).find(is_store) else {
        return repository.into();
    };
    let owner = store.parent().filter(|_| store.ends_with(".git")).unwrap_or(store);
    place_of(owner, all).join(repository.strip_prefix(store.join("modules")).unwrap_or(repository))
}
