//! `--git`: the repository goes along with the files of `--sync`.

use std::path::Path;

use anyhow::{Context, Result};
use host_harness::Sandbox;
use host_harness::git::Outgoing;
use host_harness::words::count;

use super::stopping::finish;
use super::words::{in_submodule, quoted};
use crate::cli::interrupts::Interrupts;
use crate::cli::print;

/// What the repository will send. Without `--git` it is empty, and does nothing.
pub struct History(Option<Outgoing>);

impl History {
    /// Before any sandbox starts, so that a repository that git refuses changes nothing.
    pub async fn read(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else { return Ok(Self(None)) };
        let outgoing = Outgoing::prepare(folder).await;
        let outgoing = outgoing.with_context(|| format!("--git can't send {}", quoted(folder)))?;
        if outgoing.filtered_files() > 0 {
            let files = count(outgoing.filtered_files(), "file");
            print::note(format!(
                "commits in the sandbox leave out changes to {files} under a filter such as LFS; a pull brings those back"
            ));
        }
        Ok(Self(Some(outgoing)))
    }

    /// Before the files go, so that a sandbox without git stays as it was.
    pub async fn check(&self, sandbox: &Sandbox, interrupts: &mut Interrupts) -> Result<()> {
        if self.0.is_none() {
            return Ok(());
        }
        let channel = &sandbox.git();
        finish("looking for git", channel, interrupts, channel.require_git()).await.map(drop)
    }

    /// After the files have gone, unless a signal stopped them.
    pub async fn send(&self, sandbox: &Sandbox, interrupts: &mut Interrupts) -> Result<()> {
        let (Some(outgoing), None) = (&self.0, interrupts.status()) else { return Ok(()) };
        let channel = &sandbox.git();
        let kept = finish("sending history", channel, interrupts, outgoing.send(channel));
        let kept = kept.await?.unwrap_or_default();
        for branch in &kept {
            let from = &branch.former_name;
            let to = &branch.name;
            let place = in_submodule(&branch.repository);
            print::warning(format!(
                "the sandbox's {from}{place} had commits that were never fetched; they are now on its branch {to}"
            ));
        }
        if !kept.is_empty() {
            print::remark(
                "  hint",
                format!("`host-harness fetch {}` brings them here", sandbox.id()),
            );
        }
        Ok(())
    }
}
