//! A runner that is a descendant of its keeper: under bubblewrap or Landlock, or with no isolation.

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use bridge_runner::setup::SETUP_VARIABLE;
use bridge_runner::{spawn_tied, tree};
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;
use bridge_wire::runner::KEY_VARIABLE;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::backend::{Backend, Start, cause_of_exit, has_survived};
use super::link;
use crate::proxy;
use crate::sandbox::bubblewrap::etc;
use crate::sandbox::client::Client;
use crate::sandbox::refusal::{io_failure, not_started};
use crate::sandbox::{cgroup, landlock, seccomp};

pub struct Process {
    folder: PathBuf,
    child_ended: unix::Signal,
    /// It is forgotten as it is reaped, so its number is never a stranger's.
    runner: Option<Pid>,
    runner_status: Option<ExitStatus>,
    uplink: Option<OwnedFd>,
    _system_files: Option<File>,
}

impl Process {
    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        tree::reap(|pid, status| {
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
}

/// Gives bubblewrap its seccomp filter. Returns where it will say what it has made, and the ends
/// that it inherits.
fn add_pipes(bubblewrap: &mut Command) -> io::Result<(PipeReader, [OwnedFd; 2])> {
    let (filter, mut writer) = io::pipe()?;
    writer.write_all(&seccomp::as_bytes())?;
    let (info, their_info) = io::pipe()?;
    let theirs = [OwnedFd::from(filter), their_info.into()];
    for (option, end) in ["--seccomp", "--info-fd"].into_iter().zip(&theirs) {
        fcntl_setfd(end, FdFlags::empty())?;
        bubblewrap.arg(option).arg(end.as_raw_fd().to_string());
    }
    Ok((info, theirs))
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
        for name in proxy::variables() {
            command.env_remove(name);
        }
        command.stdin(listener).stdout(Stdio::null()).stderr(stderr);
        let Start { folder, plan, .. } = start;
        cgroup::confine(&mut command, folder, plan)?;
        let held = plan.system_files.as_deref().map(etc::hold).transpose().map_err(io_failure)?;
        let pipes = held.as_ref().map(|_| add_pipes(&mut command));
        let (info, inherited) = pipes.transpose().map_err(io_failure)?.unzip();
        command.args(args);
        let confined = plan.landlock.as_ref().map(|it| landlock::confine(&mut command, it));
        let confined = confined.transpose().map_err(io_failure)?;
        let runner = Some(spawn(&mut command)?);
        drop((command, inherited));
        let finish = || {
            confined.map(landlock::Pending::supervise).transpose().map_err(io_failure)?;
            let Some(mut info) = info else { return Ok(None) };
            if !plan.has_gateway {
                // Bubblewrap would die of a closed pipe.
                return io::copy(&mut info, &mut io::sink()).map(|_| None).map_err(io_failure);
            }
            link::uplink_of(info).map_err(|error| {
                not_started(format!("its network could not be linked to the gateway: {error}"))
                    .with_hint(
                        "the kernel needs its `veth` module; `--network shared` does without",
                    )
            })
        };
        let finished = finish();
        let folder = folder.clone();
        let process = Self {
            folder,
            child_ended,
            runner,
            runner_status: None,
            uplink: None,
            _system_files: held,
        };
        match finished {
            Ok(uplink) => Ok(Self { uplink, ..process }),
            Err(error) => {
                process.end().await;
                Err(error)
            }
        }
    }

    fn take_uplink(&mut self) -> Option<OwnedFd> {
        self.uplink.take()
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
        // All else follows it by itself, which mostly saves a search of /proc.
        if let Some(unreaped) = self.runner {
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
