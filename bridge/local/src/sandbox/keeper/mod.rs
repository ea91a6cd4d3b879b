//! The process round a local runner. It is outside the sandbox, so it can be trusted to end it:
//! on SIGTERM, at its expiry when no bridge is there to, and when the runner dies. It exits only
//! once every process is gone, and before that removes the sandbox's folder, unless the files are
//! to be kept.
//!
//! A bridge runs it as `--keep FOLDER [--tied] [-- PROGRAM ARGUMENT...]`, with the runner's socket
//! as its stdin, and reads from its stdout whether the sandbox started. With `--tied` it also ends
//! once nothing reads its stderr.

mod backend;
mod container;
mod crowding;
mod deadline;
mod fullness;
mod gateway;
mod link;
mod log;
mod process;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use bridge_runner::setup::SETUP_VARIABLE;
use bridge_runner::{pollable, take_secret};
use bridge_wire::error::ErrorBody;
use bridge_wire::runner::KEY_VARIABLE;
use tokio::io::Interest;
use tokio::signal::unix::{SignalKind, signal};

use self::backend::{Backend, Start};
use self::container::InContainer;
use self::deadline::platform;
use self::gateway::WayOut;
use self::log::Log;
use self::process::Process;
use super::client::Client;
use super::expiry::{ExpiryFile, Report, now_ms};
use super::plan::Plan;
use super::refusal::io_failure;
use super::{fate, leftovers};

/// Runs a keeper, a pauser or a runner with these arguments, which don't include the program's name. Call it
/// first thing, while the process has one thread.
pub fn runner_main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<_> = args.into_iter().collect();
    let ran = match &args[..] {
        [first, folder, rest @ ..] if first == "--keep" => {
            let tied = rest.first().is_some_and(|it| it == "--tied");
            let program = rest.iter().skip_while(|it| *it != "--").skip(1).cloned().collect();
            run(Path::new(folder), tied, program)
        }
        [first, folder] if first == "--pause" => super::pause::run(Path::new(folder)),
        _ => return bridge_runner::main(args),
    };
    bridge_runner::exit_code(ran)
}

fn run(folder: &Path, tied: bool, program: Vec<OsString>) -> io::Result<()> {
    // Out of reach of the terminal that started the bridge.
    let _ = rustix::process::setsid();
    let key = take_secret(KEY_VARIABLE).ok_or_else(|| io::Error::other("it was given no key"))?;
    let setup = take_secret(SETUP_VARIABLE).unwrap_or("{}".into());
    bridge_runner::prepare()?;
    let expiry = ExpiryFile::open(folder)?;
    expiry.claim()?;
    if deadline::is_over(expiry.read()?) {
        return Err(io::Error::other("its deadline passed before it started"));
    }
    let start = Start { folder: folder.into(), plan: Plan::read(folder)?, program, key, setup };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let kept = match start.plan.container {
        Some(_) => runtime.block_on(keep::<InContainer>(&start, &expiry, tied)),
        None => runtime.block_on(keep::<Process>(&start, &expiry, tied)),
    };
    // The lookup of a name may still be under way.
    runtime.shutdown_background();
    kept
}

async fn keep<B: Backend>(start: &Start, expiry: &ExpiryFile, tied: bool) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    // Hearing these keeps them from ending the keeper before its sandbox.
    let _ignored = [signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let runner = Client::new(File::open(&start.folder)?, start.key.clone());
    let (mut log, stderr) = Log::new(&start.folder)?;
    let listener = io::stdin().as_fd().try_clone_to_owned()?;
    let null = File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    // A start is never broken off, or an engine could finish it after the removal.
    let started = B::start(start, listener, stderr).await;
    let mut started = started.map_err(|error| with_last_line(error, &mut log));
    let uplink = started.as_mut().ok().and_then(Backend::take_uplink);
    let way_out = uplink.map(|it| WayOut::open(&start.folder, it).map_err(io_failure)).transpose();
    let outcome = started.as_ref().and(way_out.as_ref()).map(drop);
    let _ = serde_json::to_writer(io::stdout(), &outcome).map(|()| io::stdout().flush());
    let _ = rustix::stdio::dup2_stdout(&null);
    let cause = match (started.as_mut().map_err(|error| &*error), way_out.as_ref()) {
        (Err(error), _) | (_, Err(error)) => platform(&error.message),
        (Ok(backend), Ok(way_out)) => tokio::select! {
            cause = backend.stopped(&runner) => cause,
            _ = terminate.recv() => platform("its keeper was told to stop"),
            Ok(()) = bridge_gone(), if tied => platform("its bridge ended"),
            cause = deadline::reached(expiry, &runner) => cause,
            cause = fullness::reached(start) => cause,
            cause = crowding::reached(start) => cause,
            never = gateway::serve(way_out.as_ref()) => never,
            never = log.copy() => never,
        },
    };
    if let Ok(backend) = started {
        backend.end().await;
    }
    fullness::settle(start, &cause);
    let report = Report { cause, last_lines: log.last_lines(), at: Some(now_ms()) };
    let _ = expiry.write_report(&report);
    if expiry.is_removed() {
        // Whatever has the folder's name by now is not ours.
        return leftovers::stop_container(&start.plan).await;
    }
    match fate::dispose(&start.folder) {
        true => leftovers::remove(&start.folder).await,
        false => leftovers::stop(&start.folder).await,
    }
}

/// Adds what a program that failed said last.
fn with_last_line(error: ErrorBody, log: &mut Log) -> ErrorBody {
    match log.last_lines().lines().rfind(|line| !line.starts_with('{')) {
        Some(line) => ErrorBody { message: format!("{} ({line})", error.message), ..error },
        None => error,
    }
}

async fn bridge_gone() -> io::Result<()> {
    let stderr = pollable(io::stderr().as_fd().try_clone_to_owned()?, Interest::ERROR)?;
    stderr.ready(Interest::ERROR).await.map(drop)
}
