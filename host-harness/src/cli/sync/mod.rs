//! `--sync` and `--pull`: a folder goes into the workspace, and results come back.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use host_harness::{Environment, Lease, Mapping, MappingKind};

use super::copy;
use super::global::Outcome;
use super::interrupts::Interrupts;
use super::print::{self, refusal};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// First make the workspace a copy of this folder. What git ignores is neither sent nor deleted
    #[arg(long, value_name = "DIR")]
    pub sync: Option<PathBuf>,
    /// Afterwards copy this path from the workspace to the same place under the --sync folder, or
    /// under the current one
    #[arg(long, value_name = "PATH")]
    pull: Vec<PathBuf>,
}

/// What moves before and after one command.
pub struct Files {
    push: Vec<Mapping>,
    pull: Vec<Mapping>,
}

impl Options {
    /// What `--sync` sends and what `--pull` fetches. Sandbox paths are from the workspace.
    pub fn check(&self) -> Result<Files> {
        let here = self.sync.as_deref().unwrap_or(Path::new("."));
        if !here.is_dir() {
            return Err(refusal(
                format!("{} is not a folder", here.display()),
                "--sync takes the folder to send; `host-harness cp` copies single files",
            ));
        }
        let here = here.canonicalize()?;
        let push = self.sync.iter().map(|folder| Mapping {
            source: folder.clone(),
            target: ".".into(),
            kind: MappingKind::Directory,
            gitignore: true,
            ..Mapping::default()
        });
        let pull = self.pull.iter().map(|path| {
            if path.is_absolute() || path.iter().any(|part| part == "..") {
                return Err(refusal(
                    format!("{} is not inside the workspace", path.display()),
                    "--pull takes a relative path without `..`; `host-harness cp` takes any",
                ));
            }
            // No link is followed after the `.`, and the final slash says "into this folder".
            let target = here.join(".").join(path.parent().unwrap_or(path)).join("");
            Ok(Mapping { source: path.clone(), target, ..Mapping::default() })
        });
        Ok(Files { push: push.collect(), pull: pull.collect::<Result<_>>()? })
    }
}

impl Files {
    /// Does what `--sync` asks, unless a signal comes first.
    pub async fn send(
        &self,
        environment: &Environment,
        lease: &Lease,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        if !self.push.is_empty() {
            interrupts
                .unless(copy::push(environment, lease, self.push.clone()))
                .await
                .transpose()?;
        }
        Ok(())
    }

    /// Does what `--pull` asks after a command that ended with `status`, and gives ours.
    pub async fn bring_back(
        &self,
        environment: &Environment,
        lease: &Lease,
        interrupts: &mut Interrupts,
        status: u8,
    ) -> Outcome {
        if self.pull.is_empty() || interrupts.status().is_some() {
            return Ok(status);
        }
        match interrupts.unless(copy::pull(environment, lease, self.pull.clone())).await {
            // A command that failed may well have left no results, and its status says more.
            Some(Err(error)) if status != 0 => print::remark("warning", format!("{error:#}")),
            pulled => _ = pulled.transpose()?,
        }
        Ok(status)
    }
}
