//! Bringing the commits made in a sandbox to `refs/sandbox/LEASE/`, and to nowhere else.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bridge_wire::ids::LeaseId;
use host_runtime::{Error, ErrorKind, Result};

use super::channel::{Channel, Script};
use super::program::{Git, git_failure, printable, records, split};
use super::repository::Repository;
use crate::workspace::Workspace;

/// Whatever the user's config says, objects are checked, and a ref that moves keeps a log.
const SETTINGS: [&str; 6] = [
    "fetch.fsckObjects=true",
    "core.logAllRefUpdates=always",
    "fetch.bundleURI=",
    "fetch.writeCommitGraph=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// Nothing is pruned, since a ref may be all that is left of a branch that the sandbox deleted.
const OPTIONS: [&str; 5] =
    ["--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"];

/// What came of one repository: the top one or a submodule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fetched {
    /// The submodule's path; empty for the top repository.
    pub repository: PathBuf,
    /// The lease's refs that have commits which no branch, tag or HEAD here has, and saved tags.
    pub branches: Vec<FetchedBranch>,
    /// How many paths `git status` lists in the sandbox, by its own word.
    pub uncommitted: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FetchedBranch {
    /// Such as `refs/sandbox/LEASE/main`. The sandbox chose the end, so it is not safe in a shell.
    pub name: String,
    /// The id of its last commit.
    pub tip: String,
    /// The short id and the subject of each such commit, newest first.
    pub commits: Vec<String>,
    /// The tip of an earlier fetch, if the branch no longer has that. A ref under `REPLACED/` keeps it.
    pub replaced: Option<String>,
}

/// Fetches the sandbox's branches and HEAD into `repository`, and into each submodule likewise.
pub async fn fetch(channel: &Channel<'_>, repository: Repository) -> Result<Vec<Fetched>> {
    let lease = channel.name.parse::<LeaseId>();
    let lease = lease.map_err(|error| git_failure(error.to_string()))?;
    let prefix = format!("refs/sandbox/{lease}/");
    let mut fetched = Vec::new();
    for repository in repository.with_submodules().await? {
        let before = tips(&repository, &prefix).await?;
        let git = fetching(Git::connected(repository.top()), "fd::3,4".as_ref(), &prefix);
        let script = Script::new(include_str!("serve.sh"), &repository.place);
        let reply = channel.join(script, git).await?;
        if reply.says("no-repository") {
            if !fetched.is_empty() {
                continue;
            }
            let message = format!("the workspace of {lease} is not a git repository");
            let hint = format!(
                "`--sync DIR --git` makes it one; `host-harness diff {lease}` shows changed files without"
            );
            return Err(
                Error::new(ErrorKind::InvalidRequest, "no_repository", message).with_hint(hint)
            );
        }
        let reply = reply.check()?;
        // Git passes over such a branch, and still exits with 0.
        if reply.remarks.contains("shallow roots are not allowed") {
            return Err(git_failure(format!("git left a branch out: {}", reply.remarks)).with_hint(
                "its history is cut off before it meets this repository's; fetch in the clone that was synced, or deepen this one",
            ));
        }
        if let Ok(workspace) = Workspace::of(channel.environment, channel.lease) {
            workspace.note_fetched(repository.top(), format!("{prefix}HEAD")).await?;
        }
        let uncommitted =
            reply.reports("uncommitted").find_map(|words| words.first()?.parse().ok());
        fetched.push(Fetched {
            branches: news(&repository, &prefix, &before).await?,
            repository: repository.place,
            uncommitted: uncommitted.unwrap_or(0),
        });
    }
    Ok(fetched)
}

/// As [`fetch`], from the bundle of each repository, to `refs/sandbox/NAME/`.
pub async fn fetch_bundles(
    repository: Repository,
    name: &str,
    bundles: Vec<(&Path, PathBuf)>,
) -> Result<Vec<Fetched>> {
    let prefix = format!("refs/sandbox/{name}/");
    let mut fetched = Vec::new();
    for repository in repository.with_submodules().await? {
        let before = tips(&repository, &prefix).await?;
        if let Some((_, bundle)) = bundles.iter().find(|(place, _)| *place == repository.place) {
            let git = fetching(Git::in_folder(repository.top()), bundle.as_os_str(), &prefix);
            let git = git.args([format!("+refs/tags/*:{prefix}TAGS/*")]);
            let hint = format!(
                "fetch in the clone that they were made on; they are in {}",
                bundle.display()
            );
            git.output().await.map_err(|error| error.with_hint(hint))?;
        }
        let branches = news(&repository, &prefix, &before).await?;
        fetched.push(Fetched { branches, repository: repository.place, uncommitted: 0 });
    }
    Ok(fetched)
}

fn fetching(git: Git, source: &OsStr, prefix: &str) -> Git {
    git.env("LC_ALL", "C")
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .args(["fetch"].iter().chain(&OPTIONS))
        .args([source])
        // As a pattern, HEAD may be unborn.
        .args([format!("+refs/heads/*:{prefix}*"), format!("+HEAD*:{prefix}HEAD*")])
}

/// The name and the id of each ref under `prefix`.
async fn tips(repository: &Repository, prefix: &str) -> Result<Vec<(Vec<u8>, String)>> {
    let list = ["for-each-ref", "--format=%(refname) %(objectname)", prefix];
    let listing = repository.git(list).output().await?;
    let refs = records(&listing, b'\n').map(|line| split(line, b' '));
    Ok(refs.map(|(name, id)| (name.into(), printable(id))).collect())
}

async fn news(
    repository: &Repository,
    prefix: &str,
    before: &[(Vec<u8>, String)],
) -> Result<Vec<FetchedBranch>> {
    let after = tips(repository, prefix).await?;
    let head = format!("{prefix}HEAD").into_bytes();
    let tags = format!("{prefix}TAGS/").into_bytes();
    let mut branches = Vec::new();
    let kept = format!("{prefix}REPLACED/");
    for (name, tip) in after.iter().filter(|(name, _)| !name.starts_with(kept.as_bytes())) {
        let is_on_a_branch = || after.iter().any(|(other, id)| other != name && id == tip);
        if *name == head && is_on_a_branch() {
            continue;
        }
        let commits = unmerged(repository, tip, &[]).await?;
        let mut replaced = None;
        if let Some((_, old)) = before.iter().find(|(other, old)| other == name && old != tip)
            && !unmerged(repository, old, &[&format!("--glob={prefix}*")]).await?.is_empty()
        {
            // A reflog expires, and this may be the only copy.
            repository.git(["update-ref", &format!("{kept}{old}"), old]).output().await?;
            replaced = Some(old.clone());
        }
        let is_new_tag = name.starts_with(&tags) && !before.contains(&(name.clone(), tip.clone()));
        if !commits.is_empty() || replaced.is_some() || is_new_tag {
            branches.push(FetchedBranch {
                name: printable(name),
                tip: tip.clone(),
                commits,
                replaced,
            });
        }
    }
    Ok(branches)
}

/// A line for each commit up to `tip` that is neither in the user's own refs nor in `others`.
async fn unmerged(repository: &Repository, tip: &str, others: &[&str]) -> Result<Vec<String>> {
    let log = repository.git(["rev-list", "--oneline", "--ignore-missing", tip, "--not"]);
    let log = log.args(["HEAD", "--branches", "--remotes", "--tags"]).args(others).args(["--"]);
    Ok(records(&log.output().await?, b'\n').map(printable).collect())
}
