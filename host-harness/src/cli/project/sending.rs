//! Merging a project's edits and commits into its sandbox, with nothing of the sandbox's overwritten.

use std::path::Path;

use anyhow::Result;
use host_harness::git::{self, Course, Repository, Standing};
use host_harness::words::{shown, some_of};
use host_harness::{Error, Plan, Sandbox};

use super::record::Held;
use crate::cli::git::History;
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::sync::report;
use crate::cli::transfers::{finish, watched};

const WAYS_ON: &str = "`host-harness fetch` brings its commits here to be merged; `host-harness sync --git` sets its work aside and sends yours";

pub(super) async fn send(
    sandbox: &Sandbox,
    root: &Path,
    record: &mut Held,
    interrupts: &mut Interrupts,
) -> Result<()> {
    let workspace = sandbox.workspace()?;
    if let Some(other) = workspace.folder().await?.filter(|folder| folder != root) {
        return Err(refusal(
            format!("the project's sandbox has since been given the folder {}", shown(&other)),
            format!("`host-harness sync {} . --switch-folder` gives it this one", sandbox.id()),
        ));
    }
    let stamp = Some(git::stamp(root).await? + &workspace.undo_mark());
    let course = match stamp == record.git {
        true => Course::Stay,
        false => interrupts.or_fail(course(sandbox, root)).await??,
    };
    if course == Course::Parted {
        let problem = "the sandbox has commits of its own, on a branch that you have left";
        return Err(refusal(problem, WAYS_ON));
    }
    let plan = {
        let workspace = &watched(&workspace, "sending files");
        let merging = workspace.merge(root, report::unpulled);
        finish(workspace, interrupts, merging).await?.ok_or_else(Interrupts::failure)?
    };
    tell(&plan);
    if !plan.spared.is_empty() {
        let paths = some_of(&plan.spared);
        print::note(format!("the sandbox has changes that you have not pulled: {paths}"));
    }
    match course {
        Course::FallBehind { is_fetched } if !(is_fetched && plan.spared.is_empty()) => {
            print::note(
                "git in the sandbox has work of its own, so your new commits are uncommitted changes there",
            );
            print::remark("  hint", WAYS_ON);
        }
        Course::Stay => {}
        _ => History::read(Some(root)).await?.send(sandbox, interrupts).await?,
    }
    interrupts.fail_if_any()?;
    record.git = stamp;
    record.save()
}

async fn course(sandbox: &Sandbox, root: &Path) -> Result<Course> {
    match Standing::of(&sandbox.git()).await {
        Err(error) if error.code == "git_missing" => {
            print::note("the sandbox has no git, so it gets your files alone");
            Ok(Course::Stay)
        }
        standing => Ok(standing?.course(&Repository::around(root).await?).await?),
    }
}

fn tell(plan: &Plan) {
    report::notes(plan);
    if !plan.merged.is_empty() {
        print::note(format!("merged your edits with the sandbox's in {}", some_of(&plan.merged)));
    }
}

/// Awaits `work`, and meanwhile merges each edit as it is saved.
pub async fn watching<T>(
    sandbox: &Sandbox,
    root: &Path,
    work: impl Future<Output = T>,
) -> Result<T> {
    let workspace = sandbox.workspace()?;
    let mut trouble = None::<Error>;
    let following = workspace.follow(root, move |merged| match merged {
        Ok(plan) => {
            if trouble.take().is_some() {
                print::note("your edits are being sent again");
            }
            // What can't be read was named at the start.
            if plan.unreadable.is_empty() {
                tell(&plan);
            }
        }
        Err(error) if trouble.as_ref() == Some(&error) => {}
        Err(error) => {
            print::warning(&error.message);
            error.hint.iter().for_each(|hint| print::remark("  hint", hint));
            trouble = Some(error);
        }
    });
    let following = async {
        following.await.unwrap_or_else(|it| print::warning(format!("no edit will be sent: {it}")))
    };
    let working = async {
        let value = work.await;
        workspace.stop();
        value
    };
    Ok(tokio::join!(working, following).0)
}
