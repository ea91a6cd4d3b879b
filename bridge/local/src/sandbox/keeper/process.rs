//! A runner that is a descendant of its keeper: under bubblewrap, or with no isolation.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use bridge_runner::setup::SETUP_VARIABLE;
use bridge_runner::{spawn_tied, tree};
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;
use bridge_wire::runner::KEY_VARIABLE;
use rustix::process::{Pid, Signal};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::backend::{Backend, Start, cause_of_exit, has_survived};
use crate::sandbox::client::Client;
use crate::sandbox::refusal::{io_failure, not_started};
use crate::sandbox::{cgroup, pasta};

const PASTA_LIMIT: Duration = Duration::from_secs(20);

pub struct Process {
    folder: PathBuf,
    child_ended: unix::Signal,
    /// Each is forgotten as it is reaped, so its number is never a stranger's.
    runner: Option<Pid>,
    pasta: Option<Pid>,
    runner_status: Option<ExitStatus>,
}

impl Process {
    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        tree::reap(|pid, status| {
            self.pasta.take_if(|it| *it == pid);
            if self.runner.take_if(|it| *it == pid).is_some() {
                self.runner_status = Some(ExitStatus::from_raw(status));
            }
        })
    }

    async fn exit_code(&mut self) -> i32 {
        loop {
            self.reap();
            if let Some(status) = self.runner_status {
                return status.code().unwrap_or(128 + status.signal().unwrap_or(0));
            }
            self.child_ended.recv().await;
        }
    }

    async fn connect(&mut self, mut command: Command, runner: Pid) -> Result<(), ErrorBody> {
        self.pasta = Some(spawn(command.stdin(Stdio::null()).stdout(Stdio::null()))?);
        let settled = async {
            while self.pasta.is_some() && self.runner.is_some() && !pasta::is_connected(runner) {
                sleep(Duration::from_millis(2)).await;
                self.reap();
            }
        };
        // If it is the runner that has failed, its own complaint is the better one.
        if timeout(PASTA_LIMIT, settled).await.is_ok()
            && (self.pasta.is_some() || self.runner.is_none())
        {
            return Ok(());
        }
        Err(pasta::refusal(
            "pasta did not connect it",
            "check that this machine has a default route",
        ))
    }
}

fn spawn(command: &mut Command) -> Result<Pid, ErrorBody> {
    spawn_tied(command).map_err(|error| {
        not_started(format!("can't run {}: {error}", command.get_program().display()))
    })
}

impl Backend for Process {
    async fn start(start: &Start, listener: OwnedFd, stderr: OwnedFd) -> Result<Self, ErrorBody> {
        let child_ended = unix::signal(SignalKind::child()).map_err(io_failure)?;
        let (program, args) =
            start.program.split_first().ok_or_else(|| not_started("no program was named"))?;
        let mut command = Command::new(program);
        command.env(KEY_VARIABLE, &start.key).env(SETUP_VARIABLE, &start.setup);
        command.args(args).stdin(listener).stdout(Stdio::null());
        command.stderr(stderr.try_clone().map_err(io_failure)?);
        cgroup::confine(&mut command, &start.folder, &start.plan)?;
        if start.plan.pasta.is_some() {
            pasta::unshare_network(&mut command);
        }
        let runner = spawn(&mut command)?;
        drop(command);
        let folder = start.folder.clone();
        let mut process =
            Self { folder, child_ended, runner: Some(runner), pasta: None, runner_status: None };
        let Some(program) = &start.plan.pasta else { return Ok(process) };
        let mut command = pasta::command(program, runner);
        command.stderr(stderr);
        if let Err(error) = process.connect(command, runner).await {
            process.end().await;
            return Err(error);
        }
        Ok(process)
    }

    async fn stopped(&mut self, runner: &Client) -> StopCause {
        let folder = self.folder.clone();
        let mut survived = 0;
        let watch_kills = async {
            loop {
                sleep(Duration::from_secs(1)).await;
                let kills = cgroup::memory_kills(&folder);
                if kills > survived && has_survived(runner).await {
                    survived = kills;
                }
            }
        };
        let code = tokio::select! {
            code = self.exit_code() => code,
            never = watch_kills => never,
        };
        cause_of_exit(code, cgroup::memory_kills(&folder) > survived)
    }

    /// Returns once the kernel says that this process has no descendant.
    async fn end(mut self) {
        // All else follows these by itself, which mostly saves a search of /proc.
        for unreaped in [self.runner, self.pasta].into_iter().flatten() {
            let _ = rustix::process::kill_process(unreaped, Signal::KILL);
        }
        let all_reaped = async {
            while self.reap() {
                self.child_ended.recv().await;
            }
        };
        let _ = timeout(Duration::from_millis(50), all_reaped).await;
        tree::kill_all();
    }
}
