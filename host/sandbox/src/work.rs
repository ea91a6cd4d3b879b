//! Finding the *work* in a sandbox: the files that git would list, and the commits, which its owner lacks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bridge_transfer::WorkRules;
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
    files: WorkRules,
    /// The folder of each repository, or git's own for a submodule that is not checked out.
    repositories: Vec<PathBuf>,
}

/// None if there is no work.
pub async fn save(environment: &Environment, view: &LeaseView) -> Result<Option<SavedWork>> {
    let Some(places) = search(environment, view).await? else { return Ok(None) };
    let workspace = Workspace::of(environment, &view.lease)?;
    let mut draft = Draft::begin(environment, &view.lease.id, &workspace).await?;
    draft.rescued = workspace.rescue(draft.path(), places.files).await?;
    let channel = &Channel::new(environment, &view.lease);
    for repository in places.repositories {
        if bundle_commits(channel, &repository, &draft.next_bundle()).await? {
            draft.repositories.push(place_of(&repository));
        }
    }
    draft.keep().await
}

pub async fn note_copied(environment: &Environment, view: &LeaseView) -> Result<()> {
    let Some(places) = search(environment, view).await? else { return Ok(()) };
    Workspace::of(environment, &view.lease)?.note_copied(places.files).await?;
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
            return Err(Error::new(
                ErrorKind::Other,
                "transfer_failed",
                "the workspace can't be read",
            ));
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
    let all = repositories.clone();
    repositories.retain(|it| is_own(it) && (place_of(it) == *it || !all.contains(&place_of(it))));
    Ok(Some(Places { files: WorkRules { names: &NOT_WORK, mounted, tracked }, repositories }))
}

/// Where a repository is checked out, or would be: `a/b` for `.git/modules/a/modules/b`.
fn place_of(repository: &Path) -> PathBuf {
    match repository.iter().any(|part| part == ".git") {
        true => repository.iter().filter(|part| *part != ".git" && *part != "modules").collect(),
        false => repository.into(),
    }
}
