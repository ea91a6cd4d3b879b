//! `run` and `shell`.

use std::cell::Cell;

use bridge_wire::command::MAX_TIMEOUT_MS;
use clap::Args;
use host_harness::{Command, Control, Environment, Lease};

use super::config_file::Config;
use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::local::prepare;
use super::print::refusal;
use super::relay::{self, Relay};
use super::sandbox::Afterwards;
use super::shape::options::Shape;
use super::shape::overlay::Overlay;
use super::shape::{hidden_program, mounts};
use super::target::{Leases, Target};
use super::{attach, completions, git, reach, sandbox, shell, sync, terminal, values};

#[derive(Args)]
pub struct Run {
    /// Start the command and return, printing the two ids that `attach` and `kill` take
    #[arg(short, long, conflicts_with_all = ["pull", "publish"])]
    detach: bool,
    /// Give the command no input, and leave stdin unread
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// The program and its arguments
    #[arg(required_unless_present = "dry_run", trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
    #[command(flatten)]
    setting: Setting,
}

#[derive(Args)]
pub struct Shell {
    /// A program to run in place of the shell
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
    #[command(flatten)]
    setting: Setting,
}

/// Where and how a command runs.
#[derive(Args)]
struct Setting {
    /// Use this lease and leave it, in place of a new one that is destroyed afterwards
    #[arg(long, value_name = "ID", conflicts_with = "name", add = completions::leases())]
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
    #[command(flatten)]
    files: sync::Options,
    /// Also send the folder's branch, history and index, so that git works in the sandbox
    #[arg(long, requires = "sync")]
    git: bool,
    #[command(flatten)]
    publish: reach::Publish,
    #[command(flatten)]
    shape: Shape,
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
        let files = self.files.check(global)?;
        let config = Config::of(global)?;
        let wanted = match self.lease {
            Some(_) => self.shape.for_lease(&mut command)?,
            None => self.shape.for_new_lease()?,
        };
        if self.files.dry_run {
            if self.lease.is_none() && wanted.starts_with_files(&config) {
                return Err(refusal(
                    "--dry-run can't know which files a snapshot or a set-up script leaves",
                    "acquire a lease with those options, and add --lease",
                ));
            }
            return files.preview(config, self.lease.as_deref()).await;
        }
        let published = self.publish.bind()?;
        let history = git::History::read(self.files.sync.as_deref().filter(|_| self.git)).await?;
        let used = &Cell::new(false);
        let afterwards = match wanted.overlay.sleeps {
            _ if detach || self.lease.is_some() => Afterwards::Leave,
            Some(true) => Afterwards::SleepIfUsed(used),
            _ => Afterwards::Destroy,
        };
        let (leases, bridge) = match afterwards {
            Afterwards::Destroy => (Leases::OneOff, wanted.bridge_for_one_run(&config)),
            _ => (Leases::Lasting, Leases::Lasting),
        };
        let overlay = match self.lease {
            // What the lease protects is settled, and is no matter for the config.
            Some(_) => Overlay { protected: Vec::new(), ..wanted.overlay.clone() },
            None => wanted.overlay.clone(),
        };
        Target::with_config(global, config, bridge, async |target| {
            let target = target.for_command(leases).under(&overlay).await?;
            command.cwd = self.cwd;
            command.env.extend(self.env);
            command.timeout_ms = self
                .timeout
                .or(command.timeout_ms)
                .or((!target.sets_timeout).then_some(MAX_TIMEOUT_MS));
            if target.is_local
                && self.lease.is_none()
                && let Some(status) =
                    prepare::new_sandbox(&target.config, &wanted.spec, &command.env).await?
            {
                return Ok(status);
            }
            sandbox::with(
                &target,
                self.lease.as_deref(),
                &wanted,
                afterwards,
                async |environment, lease, interrupts| {
                    if self.files.sync.is_some() {
                        mounts::refuse_sync_through(environment, lease).await?;
                    }
                    let workspace = files.open(environment, lease, leases)?;
                    history.check(environment, lease, interrupts).await?;
                    if interrupts.status().is_none() {
                        files.send(workspace.as_ref(), interrupts).await?;
                    }
                    history.send(global, leases, environment, lease, interrupts).await?;
                    if interrupts.status().is_some() {
                        return Ok(0);
                    }
                    used.set(true);
                    let argv = command.argv.clone();
                    let running = execute(environment, lease, command, interrupts);
                    let status = published.during(environment, lease, running).await?;
                    if status == hidden_program::NOT_FOUND {
                        interrupts.unless(hidden_program::explain(environment, lease, &argv)).await;
                    }
                    if leases == Leases::OneOff {
                        history.save_commits(environment, lease, interrupts).await;
                    }
                    files.bring_back(workspace.as_ref(), interrupts, status).await
                },
            )
            .await
        })
        .await
    }
}
