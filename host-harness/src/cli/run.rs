//! `run` and `shell`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bridge_wire::command::MAX_TIMEOUT_MS;
use clap::Args;
use host_harness::{Command, Control, Environment, Lease, Mapping, MappingKind, Tenure};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::relay::{self, Relay};
use super::target::{Leases, Target};
use super::{attach, completions, copy, sandbox, shell, terminal, values};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    setting: Setting,
    /// Start the command and return, printing the two ids that `attach` and `kill` take
    #[arg(short, long, conflicts_with = "pull")]
    detach: bool,
    /// Give the command no input, and leave stdin unread
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
}

#[derive(Args)]
pub struct Shell {
    #[command(flatten)]
    setting: Setting,
    /// A program to run in place of the shell
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
}

/// Where and how a command runs.
#[derive(Args)]
struct Setting {
    /// Use this lease and leave it, in place of a new one that is destroyed afterwards
    #[arg(long, value_name = "ID", add = completions::leases())]
    lease: Option<String>,
    /// Set a variable; NAME alone passes on its value from here
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = values::variable)]
    env: Vec<(String, String)>,
    /// The working directory, absolute or from the workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// End the command after this long, such as 30s [default: the config file's timeoutMs, else 24h]
    #[arg(long, value_name = "TIME", value_parser = values::millis)]
    timeout: Option<u64>,
    /// First make the workspace a copy of this folder. What git ignores is neither sent nor deleted
    #[arg(long, value_name = "DIR")]
    sync: Option<PathBuf>,
    /// Afterwards copy this path from the workspace to the same place under the --sync folder, or
    /// under the current one
    #[arg(long, value_name = "PATH")]
    pull: Vec<PathBuf>,
}

impl Run {
    pub async fn run(self, global: &Global) -> Outcome {
        let Self { setting, detach, no_stdin, argv } = self;
        setting
            .around(
                global,
                detach,
                Command::new(argv),
                async |environment, lease, command, interrupts| {
                    if detach {
                        return attach::start(global, environment, lease, &command).await;
                    }
                    let (console, peer) = relay::console(!no_stdin);
                    Relay { interrupts, on_stop: Control::Cancel, json: global.json }
                        .run(environment.execute(lease, &command, console), peer)
                        .await
                },
            )
            .await
    }
}

impl Shell {
    pub async fn run(self, global: &Global) -> Outcome {
        terminal::require()?;
        let command = shell::command(self.argv, &self.setting.env);
        self.setting.around(global, false, command, shell::execute).await
    }
}

impl Setting {
    /// Gets the sandbox ready, lets `execute` run the command in it, and brings the results back.
    async fn around(
        self,
        global: &Global,
        detach: bool,
        mut command: Command,
        execute: impl AsyncFnOnce(&Environment, &Lease, Command, &mut Interrupts) -> Outcome,
    ) -> Outcome {
        let (push, pull) = self.mappings()?;
        let leases = if detach || self.lease.is_some() { Leases::Lasting } else { Leases::OneOff };
        let tenure = if detach { Tenure::UntilIdle } else { Tenure::Held };
        Target::with(global, leases, async |target| {
            command.cwd = self.cwd;
            command.env.extend(self.env);
            command.timeout_ms = self
                .timeout
                .or(command.timeout_ms)
                .or((!target.sets_timeout).then_some(MAX_TIMEOUT_MS));
            sandbox::with(
                target,
                self.lease.as_deref(),
                tenure,
                async |environment, lease, interrupts| {
                    if !push.is_empty()
                        && interrupts
                            .unless(copy::push(environment, lease, push))
                            .await
                            .transpose()?
                            .is_none()
                    {
                        return Ok(0);
                    }
                    let status = execute(environment, lease, command, interrupts).await?;
                    if pull.is_empty() || interrupts.status().is_some() {
                        return Ok(status);
                    }
                    match interrupts.unless(copy::pull(environment, lease, pull)).await {
                        // A command that failed may well have left no results, and its status says more.
                        Some(Err(error)) if status != 0 => {
                            print::remark("warning", format!("{error:#}"))
                        }
                        pulled => _ = pulled.transpose()?,
                    }
                    Ok(status)
                },
            )
            .await
        })
        .await
    }

    /// What `--sync` sends and what `--pull` fetches. Sandbox paths are from the workspace.
    fn mappings(&self) -> Result<(Vec<Mapping>, Vec<Mapping>)> {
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
        Ok((push.collect(), pull.collect::<Result<_>>()?))
    }
}
