//! One command's life in the server, from its start until nothing of it is left.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::command::{Control, Exit, signal_name, signal_number};
use bridge_wire::frame::Stream;
use tokio::time::{Instant, timeout_at};

use super::pipes::{Input, Outputs, Pipes, Source, resize};
use super::state::{Command, Inbox};
use crate::limits::MemoryWatch;
use crate::log;
use crate::process::{Job, Order, Pool, Report, Supervisor};

/// How long after the main process's exit the output of its children still counts as its own,
const LINGER: Duration = Duration::from_millis(50);
/// and how much of it.
const LINGER_BYTES: usize = 2 << 20;

/// Runs the `job` once it is ready, calls `exited` when the exit record is in the log, and returns
/// when its background processes have ended too: false if their supervisor was lost first.
pub async fn drive(
    pool: &Pool,
    command: Arc<Command>,
    pipes: Pipes,
    job: impl Future<Output = Job>,
    exited: impl FnOnce(&Command),
) -> bool {
    let Pipes { input, mut outputs, terminal, stdio } = pipes;
    let inbox = command.inbox.clone();
    let memory = MemoryWatch::begin();
    let started = async {
        let job = tokio::select! {
            biased;
            () = inbox.cancelled() => return Ok(None),
            job = job => job,
        };
        let mut supervisor = pool.take().await?;
        supervisor.pid.map(|pid| inbox.supervisor.set(pid));
        supervisor.send(&Order::Run(job), Some(stdio)).await?;
        std::io::Result::Ok(Some(supervisor))
    };
    let ended_by = |status| Report { status, timed_out: false, vacant: true };
    let (supervisor, report, note) = match started.await {
        Ok(None) => (None, ended_by(libc::SIGTERM), None),
        Err(error) => (None, ended_by(126 << 8), Some(format!("could not start it: {error}"))),
        Ok(Some(mut supervisor)) => {
            match run(&command, &mut supervisor, input, &mut outputs, terminal).await {
                Some(report) => (Some(supervisor), report, None),
                None => {
                    let note = "its supervisor was killed, or the sandbox is out of processes";
                    (None, ended_by(libc::SIGKILL), Some(note.into()))
                }
            }
        }
    };
    collect_tail(&command, &mut outputs, report.vacant).await;
    let lost = note.is_some();
    let killed = memory.filter(|_| report.status != 0).and_then(MemoryWatch::note);
    finish(&command, report, killed.or(note));
    exited(&command);
    // Background processes must not keep its output in memory.
    drop(command);
    let Some(mut supervisor) = supervisor else { return !lost };
    let vacant = report.vacant || wait_for_background(&inbox, &mut supervisor, outputs).await;
    if vacant {
        pool.give_back(supervisor);
    }
    vacant
}

/// Moves input, output and controls until the main process ends.
async fn run(
    command: &Command,
    supervisor: &mut Supervisor,
    mut input: Input,
    outputs: &mut Outputs,
    terminal: Option<OwnedFd>,
) -> Option<Report> {
    loop {
        for control in command.inbox.take() {
            let order = match (control, &terminal) {
                (Control::Cancel, _) => Some(command.inbox.cancel_order()),
                (Control::Signal { signal }, _) => signal_number(&signal).map(Order::Signal),
                (Control::Resize(size), Some(terminal)) => {
                    resize(terminal, size);
                    None
                }
                _ => None,
            };
            if let Some(order) = order {
                // A supervisor that can't be reached is found out below.
                let _ = supervisor.send(&order, None).await;
            }
        }
        let room = command.streams().output.room();
        tokio::select! {
            report = supervisor.receive() => return report,
            () = command.inbox.wake.notified() => continue,
            () = poll_fn(|context| input.poll_feed(context, &mut command.streams().stdin)) => {}
            read = outputs.next(room), if room > 0 => {
                read.for_each(|(stream, bytes)| command.streams().output.append(stream, bytes));
            }
        }
        command.changed.notify_waiters();
        // Lets readers send this while it is still in the cache, and other commands have a turn.
        tokio::task::yield_now().await;
    }
}

/// Takes in what the main process left in the pipes, full log or not, so that its exit record
/// waits for no reader.
async fn collect_tail(command: &Command, outputs: &mut Outputs, vacant: bool) {
    let append = |stream, bytes: bytes::Bytes, budget: &mut usize| {
        *budget = budget.saturating_sub(bytes.len());
        command.streams().output.append(stream, bytes);
    };
    let take_waiting = |source: &mut Source| {
        // A terminal counts only part of what it holds.
        let mut budget = source.waiting() + LINGER_BYTES / 8;
        while let Some(bytes) = (budget > 0).then(|| source.read(budget)).flatten() {
            append(source.stream, bytes, &mut budget);
        }
    };
    outputs.0.iter_mut().for_each(take_waiting);
    let until = Instant::now() + LINGER;
    let mut budget = LINGER_BYTES;
    while !vacant && outputs.is_open() && budget > 0 && Instant::now() < until {
        command.changed.notify_waiters();
        let Ok(read) = timeout_at(until, outputs.next(budget)).await else { break };
        read.for_each(|(stream, bytes)| append(stream, bytes, &mut budget));
    }
}

/// Ends the command's log with the `note`, if there is one, and the exit record.
pub(super) fn finish(command: &Command, report: Report, note: Option<String>) {
    let is_false_success = report.status == 0 && command.streams().is_cut_short;
    let status = ExitStatus::from_raw(if is_false_success { libc::SIGTERM } else { report.status });
    let signal = status.signal().map(signal_name);
    if (signal.is_some() || report.timed_out || note.is_some()) && log::has_room() {
        let id = command.id.as_str();
        let timed_out = report.timed_out;
        tracing::warn!(command = id, signal, timed_out, cause = note, "a command was cut short");
    }
    let mut streams = command.streams();
    if let Some(note) = note {
        streams.output.append(Stream::Stderr, format!("{}: {note}\n", command.program).into());
    }
    streams.stdin.abandon();
    streams.output.finish(Exit {
        exit_code: status.code(),
        signal,
        timed_out: report.timed_out,
        output_bytes: 0,
        duration_ms: command.started.elapsed().as_millis() as u64,
    });
    command.changed.notify_waiters();
}

/// Drops the output of background processes until they have ended. False if the supervisor died.
async fn wait_for_background(
    inbox: &Inbox,
    supervisor: &mut Supervisor,
    mut outputs: Outputs,
) -> bool {
    loop {
        if inbox.take().contains(&Control::Cancel) {
            let _ = supervisor.send(&inbox.cancel_order(), None).await;
        }
        tokio::select! {
            report = supervisor.receive::<Report>() => return report.is_some(),
            () = inbox.wake.notified() => {}
            _ = outputs.next(usize::MAX) => tokio::task::yield_now().await,
        }
    }
}
