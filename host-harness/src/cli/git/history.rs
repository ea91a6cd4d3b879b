//! `--git`: the repository goes along with the files of `--sync`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use host_harness::git::{Channel, Outgoing};
use host_harness::{Environment, Lease};

use super::stopping::finish;
use super::words::{count, git_in, in_submodule, quoted};
use crate::cli::global::Global;
use crate::cli::interrupts::Interrupts;
use crate::cli::print;
use crate::cli::target::Leases;

/// The top of the repository and what it will send. Without `--git` it is empty, and does nothing.
pub struct History(Option<(PathBuf, Outgoing)>);

impl History {
    /// Before any sandbox starts, so that a repository that git refuses changes nothing.
    pub async fn read(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else { return Ok(Self(None)) };
        let outgoing = Outgoing::prepare(folder).await;
        let outgoing = outgoing.with_context(|| format!("--git can't send {}", quoted(folder)))?;
        if outgoing.filtered_files() > 0 {
            let files = count(outgoing.filtered_files(), "file");
            print::remark(
                "note",
                format!(
                    "git in the sandbox won't see changes to {files} under a filter such as LFS; --pull brings those back"
                ),
            );
        }
        Ok(Self(Some((folder.canonicalize()?, outgoing))))
    }

    /// Before the files go, so that a sandbox without git stays as it was.
    pub async fn check(
        &self,
        environment: &Environment,
        lease: &Lease,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        if self.0.is_none() {
            return Ok(());
        }
        let channel = &Channel::new(environment, lease);
        finish("looking for git", channel, interrupts, channel.require_git()).await.map(drop)
    }

    /// After the files have gone, unless a signal stopped them.
    pub async fn send(
        &self,
        global: &Global,
        leases: Leases,
        environment: &Environment,
        lease: &Lease,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        let (Some((_, outgoing)), None) = (&self.0, interrupts.status()) else { return Ok(()) };
        let channel = &Channel::new(environment, lease);
        let locks = if leases == Leases::Lasting {
            Some(global.state_folder()?.join("git-locks"))
        } else {
            None
        };
        let kept = finish(
            "sending history",
            channel,
            interrupts,
            outgoing.send(channel, locks.as_deref()),
        );
        let kept = kept.await?.unwrap_or_default();
        for branch in &kept {
            let (from, to) = (&branch.former_name, &branch.name);
            let place = in_submodule(&branch.repository);
            print::remark(
                "warning",
                format!(
                    "the sandbox's {from}{place} had commits that were never fetched; they are now on its branch {to}"
                ),
            );
        }
        if !kept.is_empty() {
            print::remark("  hint", format!("`host-harness fetch {}` brings them here", lease.id));
        }
        Ok(())
    }

    /// For a sandbox that ends with its command. That command's status matters more than a failure
    /// here, which is only reported.
    pub async fn save_commits(
        &self,
        environment: &Environment,
        lease: &Lease,
        interrupts: &mut Interrupts,
    ) {
        let Some((top, outgoing)) = &self.0 else { return };
        let channel = &Channel::new(environment, lease);
        let saving = outgoing.save_commits(channel);
        let saved = finish("saving commits", channel, interrupts, saving).await;
        let saved = saved.unwrap_or_else(|error| {
            print::remark("warning", format!("commits made in the sandbox end with it: {error}"));
            None
        });
        for (repository, bundle) in saved.into_iter().flatten() {
            let (place, bundle) = (in_submodule(&repository), quoted(&bundle));
            let (git, id) = (git_in(&top.join(repository)), &lease.id);
            print::remark(
                "note",
                format!(
                    "the sandbox ends now, so the commits made{place} there are saved in {bundle}"
                ),
            );
            print::remark(
                "  hint",
                format!(
                    "{git} -c fetch.fsckObjects=true fetch --no-tags {bundle} 'refs/heads/*:refs/sandbox/{id}/*' 'HEAD*:refs/sandbox/{id}/HEAD*'"
                ),
            );
        }
    }
}
