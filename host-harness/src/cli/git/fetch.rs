//! `fetch`: a sandbox's commits come here, and the person is told how to take them.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use host_harness::SavedWork;
use host_harness::git::{self, Channel, Fetched, FetchedBranch, Repository};
use host_harness::words::{count, shown};
use serde_json::{Value, json};

use super::stopping::finish;
use super::words::{git_in, in_submodule, is_plain, quoted};
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::lookup::Work;
use crate::cli::project::choice;
use crate::cli::{completions, lookup, print, progress};

/// How many of a branch's commits are named.
const LISTED: usize = 10;
pub const REVIVING: &str = "starting a sandbox from the history";

#[derive(Args)]
pub struct Fetch {
    /// The lease whose workspace has the commits, or work that was saved from one [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// Take the commits that it had after this step of its history
    #[arg(long, value_name = "ID")]
    at: Option<u64>,
}

impl Fetch {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, lease) = choice::lease(global, self.lease).await?;
        let repository = Repository::around(Path::new(".")).await;
        let repository = repository.context("there is no repository here to fetch into")?;

        let work = lookup::work(&target.environment, &lease, self.at).await?;
        let interrupts = &mut Interrupts::catch()?;
        let (id, fetched) = match work {
            Work::Live(sandbox) => {
                (sandbox.id().to_owned(), fetch(&sandbox.git(), &repository, interrupts).await?)
            }
            Work::Past(history, step) => {
                let revived = progress::during(REVIVING, history.revive(step)).await?;
                let fetched = fetch(&revived.git(), &repository, interrupts).await;
                revived.end().await;
                (format!("{} --at {step}", history.view().lease.id), fetched?)
            }
            Work::Saved(saved) => {
                let name = if lease.contains('@') { &lease } else { &saved.lease };
                let fetched = saved.fetch(repository.clone(), name).await?;
                report(global, &fetched, &repository).await?;
                note_rest(&saved, &fetched);
                return Ok(0);
            }
        };
        let Some(fetched) = fetched else { return Ok(interrupts.status().unwrap_or_default()) };
        report(global, &fetched, &repository).await?;
        if !global.json {
            note_uncommitted(&fetched, &id);
        }
        Ok(0)
    }
}

/// None if it was interrupted.
async fn fetch(
    channel: &Channel<'_>,
    repository: &Repository,
    interrupts: &mut Interrupts,
) -> Result<Option<Vec<Fetched>>> {
    finish("fetching commits", channel, interrupts, git::fetch(channel, repository.clone())).await
}

/// Says what has come to the repository, and how to take it.
pub async fn report(global: &Global, fetched: &[Fetched], repository: &Repository) -> Result<()> {
    if !global.json {
        return describe(fetched, repository).await;
    }
    print::json(&json!({ "repositories": Vec::from_iter(fetched.iter().map(as_json)) }))
}

fn as_json(fetched: &Fetched) -> Value {
    let branch = |FetchedBranch { name, tip, commits, replaced, .. }: &FetchedBranch| json!({ "ref": name, "tip": tip, "newCommits": commits.len(), "replaced": replaced });
    json!({
        "path": Path::new(".").join(&fetched.repository).components().as_path().to_string_lossy(),
        "branches": fetched.branches.iter().map(branch).collect::<Vec<_>>(),
        "uncommitted": fetched.uncommitted,
    })
}

async fn describe(fetched: &[Fetched], whole: &Repository) -> Result<()> {
    if fetched.iter().all(|repository| repository.branches.is_empty()) {
        print::line("no new commits")?;
    }
    let is_dirty = whole.is_dirty().await?;
    for Fetched { repository, branches, .. } in fetched {
        let top = whole.top().join(repository);
        let git = git_in(&top);
        let place = in_submodule(repository);
        for FetchedBranch { name, tip, commits, replaced, .. } in branches {
            print::line(format!("{name}{place} has {}", count(commits.len(), "new commit")))?;
            commits
                .iter()
                .take(LISTED)
                .try_for_each(|commit| print::line(format!("  {commit}")))?;
            if commits.len() > LISTED {
                print::line(format!("  and {} more", commits.len() - LISTED))?;
            }
            if let Some(old) = replaced {
                print::line(format!("it no longer has {old}, which stays under REPLACED/"))?;
            }
            // A branch's name can hold `$(…)`.
            let revision = name.strip_prefix("refs/").filter(|name| is_plain(name)).unwrap_or(tip);
            if !commits.is_empty() {
                print::line(format!("to review: {git} log -p HEAD..{revision}"))?;
                let untracked = Repository::around(&top).await?.in_the_way_of(tip).await?;
                let stash = if is_dirty || !untracked.is_empty() { " --autostash" } else { "" };
                let add = match Vec::from_iter(untracked.iter().map(|path| quoted(path))).join(" ")
                {
                    paths if paths.is_empty() => paths,
                    paths => print::harmless(&format!("{git} add -- {paths} && ")),
                };
                print::line(format!("to merge:  {add}{git} merge{stash} {revision}"))?;
            }
        }
    }
    Ok(())
}

fn note_uncommitted(fetched: &[Fetched], lease: &str) {
    let uncommitted = fetched.iter().fold(0, |sum, each| each.uncommitted.saturating_add(sum));
    if uncommitted > 0 {
        let changes = count(uncommitted as usize, "uncommitted change");
        print::note(format!(
            "the sandbox also has {changes}; `host-harness diff {lease}` shows what changed since the sync"
        ));
    }
}

/// What else was saved: files, and the commits of repositories that are not here.
fn note_rest(saved: &SavedWork, fetched: &[Fetched]) {
    for (path, bundle) in saved.bundles() {
        if !fetched.iter().any(|it| it.repository == path) {
            let prefix = format!("refs/sandbox/{}", saved.name());
            let fetch =
                format!("git fetch {} 'refs/*:{prefix}/*' 'HEAD*:{prefix}/HEAD*'", quoted(&bundle));
            let commits = format!("the sandbox also had commits in {}", shown(path));
            print::note(format!("{commits}; in a clone of that, `{fetch}` takes them"));
        }
    }
    if saved.files() > 0 {
        let files = count(saved.files(), "changed file");
        print::note(format!(
            "`host-harness diff {}` shows {files}, committed or not",
            saved.name()
        ));
    }
}
