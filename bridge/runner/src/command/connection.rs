//! A connection to a port or a Unix socket, as a command. It is a task of the server and has no
//! process.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bridge_wire::command::{Control, NOT_LISTENING, signal_number};
use bridge_wire::frame::Stream;
use rustix::net::sockopt::set_socket_linger;
use rustix::net::{Shutdown, shutdown};
use tokio::io::Interest;
use tokio::time::{sleep, timeout};

use super::drive::finish;
use super::pipes::read_buffer;
use super::share::Share;
use super::socket::Socket;
use super::state::Command;
use crate::process::Report;

/// How often a quiet connection looks whether others need the memory that it holds.
const RESIZE_EVERY: Duration = Duration::from_secs(5);

/// Joins the command's streams to the socket that `dial` gives, and ends with its exit record.
pub async fn connect(
    command: &Command,
    dial: impl Future<Output = Result<Socket, String>>,
    mut share: Share,
    limit: Duration,
) {
    share.resize(&mut command.streams());
    let carried = async {
        let dialled = tokio::select! {
            biased;
            () = command.inbox.cancelled() => return (libc::SIGTERM, None),
            dialled = dial => dialled,
        };
        match dialled {
            Err(problem) => (NOT_LISTENING << 8, Some(problem)),
            Ok(socket) => match relay(command, &socket, &mut share).await {
                Ok(status) => (status, None),
                Err(error) => (1 << 8, Some(format!("the connection broke: {error}"))),
            },
        }
    };
    let ended = timeout(limit, carried).await;
    let timed_out = ended.is_err();
    let (status, note) = ended.unwrap_or((libc::SIGTERM, None));
    finish(command, Report { status, timed_out, vacant: true }, note);
}

/// Moves bytes until both directions have ended. Returns 0, or the signal that cut it short.
async fn relay(command: &Command, socket: &Socket, share: &mut Share) -> io::Result<i32> {
    // Any other end is a reset, so that the server can't take half an upload for a whole one.
    set_socket_linger(socket, Some(Duration::ZERO))?;
    let mut reading = true;
    let mut writing = true;
    let mut written = Ok(());
    loop {
        if let Some(signal) = command.inbox.take().into_iter().find_map(ending_signal) {
            return Ok(signal);
        }
        let (room, has_input, is_spent) = {
            let mut streams = command.streams();
            share.resize(&mut streams);
            (streams.output.room(), streams.stdin.waiting_bytes() > 0, streams.stdin.is_spent())
        };
        if writing && is_spent {
            writing = false;
            written = written.and_then(|()| Ok(shutdown(socket, Shutdown::Write)?));
        }
        if !reading && !writing {
            written?;
            set_socket_linger(socket, None)?;
            return Ok(0);
        }
        command.changed.notify_waiters();
        // Lets readers send what is new, and other commands have a turn.
        tokio::task::yield_now().await;
        tokio::select! {
            () = command.inbox.wake.notified() => {}
            () = sleep(RESIZE_EVERY) => {}
            _ = socket.ready(Interest::READABLE), if reading && room > 0 => {
                reading = receive(command, socket, room)?;
                // A failed write has taken the socket's error, which makes a reset read as an end.
                if !reading && written.is_ok() {
                    command.streams().output.end_stdout();
                }
            }
            _ = socket.ready(Interest::WRITABLE), if has_input => written = send(command, socket),
        }
    }
}

fn ending_signal(control: Control) -> Option<i32> {
    match control {
        Control::Cancel => Some(libc::SIGTERM),
        Control::Signal { signal } => signal_number(&signal),
        Control::Resize(_) | Control::Detach => None,
    }
}

/// Logs what the server has sent. Returns whether more may come.
fn receive(command: &Command, socket: &Socket, room: usize) -> io::Result<bool> {
    let mut buffer = read_buffer(socket, room);
    match socket.try_read_buf(&mut buffer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(true),
        read => {
            command.streams().output.append(Stream::Stdout, buffer.into());
            Ok(read? > 0)
        }
    }
}

/// Gives the server what it will take now. After a failure, input is dropped.
fn send(command: &Command, socket: &Socket) -> io::Result<()> {
    let stdin = &mut command.streams().stdin;
    match socket.try_write(stdin.pending()) {
        Ok(count) => stdin.consume(count),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Err(error) => {
            stdin.abandon();
            return Err(error);
        }
    }
    Ok(())
}
