//! Joining a remote command to this process's own stdin, stdout and stderr.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::pin;
use std::sync::Once;
use std::time::Duration;

use anyhow::Context;
use bridge_runner::pipe_size::{USUAL_PIPE_BYTES, widen_pipe};
use bridge_wire::command::signal_number;
use bytes::Bytes;
use host_harness::{Command, Console, Control, ErrorKind, Event, Peer, Sandbox, Status, Stream};
use host_worker::shapes::Captured;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Stat, fstat, stat};
use rustix::io::Errno;
use tokio::sync::mpsc;

use super::global::Outcome;
use super::interrupts::Interrupts;
use super::print;
use super::progress::Spinner;

const TIMED_OUT: u8 = 124;
const BROKEN_PIPE: u8 = 141;
/// The runner's grace before KILL, and time for the exit record to come.
pub const AFTER_INTERRUPT: Duration = Duration::from_secs(5);
/// While the link is down, this many keys wait, so that the escape after them is still read.
const QUEUED_KEYS: usize = 1024;
const READ_BYTES: usize = 256 << 10;

/// A console on this process's stdin. A job in the background would be stopped for reading its
/// terminal, though the command may want no input, so it gives none.
pub fn console(use_stdin: bool) -> (Console, Peer) {
    match use_stdin && !stdin_is_null() {
        true => filtered_console(|bytes| Some(Bytes::copy_from_slice(bytes))),
        false => Console::with_input(Bytes::new()),
    }
}

/// As under cron and in CI. Its end can then ride in the command's start, and needs no request.
fn stdin_is_null() -> bool {
    let identity = |stat: Stat| (stat.st_dev, stat.st_ino);
    fstat(io::stdin()).is_ok_and(|stdin| stat("/dev/null").map(identity) == Ok(identity(stdin)))
}

/// A [`console`] with `filter` between stdin and the command. The input ends when it gives none.
pub fn filtered_console(
    filter: impl FnMut(&[u8]) -> Option<Bytes> + Send + 'static,
) -> (Console, Peer) {
    let (console, peer, input) = Console::streaming();
    feed(input, filter);
    (console, peer)
}

/// What such a console would be given.
pub fn keys(
    filter: impl FnMut(&[u8]) -> Option<Bytes> + Send + 'static,
) -> mpsc::Receiver<io::Result<Bytes>> {
    let (input, keys) = mpsc::channel(QUEUED_KEYS);
    feed(input, filter);
    keys
}

fn feed(
    input: mpsc::Sender<io::Result<Bytes>>,
    filter: impl FnMut(&[u8]) -> Option<Bytes> + Send + 'static,
) {
    let stdin = io::stdin();
    let in_background = stdin.is_terminal()
        && rustix::termios::tcgetpgrp(&stdin)
            .is_ok_and(|group| group != rustix::process::getpgrp());
    if !in_background {
        std::thread::spawn(move || read_stdin(&input, filter));
    }
}

/// Runs a command on this process's streams. A signal ends it.
pub async fn execute(
    sandbox: &Sandbox,
    command: &Command,
    (use_stdin, json): (bool, bool),
    interrupts: &mut Interrupts,
) -> Outcome {
    let (console, peer) = console(use_stdin);
    let running = sandbox.environment().execute(sandbox.lease(), command, console);
    Relay { interrupts, on_stop: Control::Cancel, json }.run(running, peer).await
}

fn read_stdin(
    input: &mpsc::Sender<io::Result<Bytes>>,
    mut filter: impl FnMut(&[u8]) -> Option<Bytes>,
) {
    let stdin = io::stdin();
    let mut buffer = vec![0; READ_BYTES];
    let widened = Once::new();
    loop {
        let chunk = match patiently(stdin.as_fd(), PollFlags::IN, |fd| {
            rustix::io::read(fd, &mut buffer[..])
        }) {
            // `nohup` leaves stdin open for writing only.
            Ok(0) | Err(Errno::BADF) => return,
            Ok(length) => {
                if length == USUAL_PIPE_BYTES {
                    widened.call_once(|| widen_pipe(&stdin));
                }
                match filter(&buffer[..length]) {
                    Some(bytes) if bytes.is_empty() => continue,
                    Some(bytes) => Ok(bytes),
                    None => return,
                }
            }
            Err(error) => Err(error.into()),
        };
        let failed = chunk.is_err();
        if input.blocking_send(chunk).is_err() || failed {
            return;
        }
    }
}

/// Does blocking I/O on a descriptor that whoever shares it may have made non-blocking.
fn patiently(
    fd: BorrowedFd,
    ready: PollFlags,
    mut io: impl FnMut(BorrowedFd) -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    loop {
        match io(fd) {
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&fd, ready)], None),
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}

/// How to relay one command.
pub struct Relay<'a> {
    pub interrupts: &'a mut Interrupts,
    /// What to do to the command on a signal, or when its output can't be written.
    pub on_stop: Control,
    /// Prints one JSON result at the end, in place of live output.
    pub json: bool,
}

impl Relay<'_> {
    /// Relays `peer` while `call` runs, and gives our exit status.
    pub async fn run(
        self,
        call: impl Future<Output = host_harness::Result<Status>>,
        Peer { events, controls }: Peer,
    ) -> Outcome {
        let Self { interrupts, on_stop, json } = self;
        let spinner = Spinner::start("waiting for the command to start");
        let stop = on_stop.clone();
        let stopper = controls.clone();
        let writer = tokio::task::spawn_blocking(move || {
            write_output(events, json, spinner).inspect_err(|_| _ = stopper.send(stop))
        });
        let mut both = pin!(async { (call.await, writer.await) });
        let Some((status, written)) = interrupts.unless(&mut both).await else {
            if on_stop == Control::Cancel {
                _ = controls.send(on_stop);
                // Its last words are worth a short wait.
                interrupts.unless(tokio::time::timeout(AFTER_INTERRUPT, both)).await;
            }
            return Ok(interrupts.status().unwrap_or_default());
        };
        let captured = match written? {
            Err(Errno::PIPE) => return Ok(BROKEN_PIPE),
            written => {
                written.map_err(io::Error::from).context("the command's output can't be written")?
            }
        };
        let status = status.map_err(|error| match error.kind {
            ErrorKind::LeaseLost if error.hint.is_none() => error
                .with_hint("its sandbox is gone; `host-harness lease acquire` starts a new one"),
            _ => error,
        })?;
        if let Some(mut captured) = captured {
            for stream in [Stream::Stdout, Stream::Stderr] {
                captured.stream(stream).finish();
            }
            print::json(&captured.execution(&status))?;
        }
        Ok(match status {
            Status::Exited(code) => u8::try_from(code).unwrap_or(u8::MAX),
            Status::Signalled(name) => {
                signal_number(&name).map_or(u8::MAX, |number| 128 + number as u8)
            }
            Status::TimedOut => {
                print::remark("error", "the command timed out");
                TIMED_OUT
            }
            Status::Detached => 0,
        })
    }
}

fn write_output(
    mut events: mpsc::Receiver<Event>,
    json: bool,
    spinner: Spinner,
) -> Result<Option<Captured>, Errno> {
    let mut captured = json.then(Captured::default);
    let mut spinner = Some(spinner);
    let stdout = io::stdout();
    let stderr = io::stderr();
    let widened = Once::new();
    while let Some(event) = events.blocking_recv() {
        spinner.take();
        match (event, &mut captured) {
            (Event::Output(stream, bytes), Some(captured)) => {
                _ = captured.stream(stream).push(&bytes)
            }
            (Event::Output(stream, bytes), None) => {
                let fd = if stream == Stream::Stdout { stdout.as_fd() } else { stderr.as_fd() };
                let mut rest = &bytes[..];
                if bytes.len() > USUAL_PIPE_BYTES {
                    widened.call_once(|| widen_pipe(fd));
                }
                while !rest.is_empty() {
                    rest =
                        &rest[patiently(fd, PollFlags::OUT, |fd| rustix::io::write(fd, rest))?..];
                }
            }
            (Event::Gap(bytes), _) => print::warning(format!(
                "{bytes} bytes of output were overwritten before they could be read"
            )),
            (Event::Started, _) => {}
        }
    }
    Ok(captured)
}
