//! One ssh channel, joined to a command, the SFTP server or a server in the sandbox.

use std::future::pending;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bridge_wire::frame::Stream;
use bytes::Bytes;
use futures_util::future::join;
use host_runtime::{
    Command, Console, Control, Environment, Event, Lease, Peer, Result, Severity, Status,
};
use russh::server::{Handle, Msg};
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// The type of extended data that is stderr.
const STDERR: u32 = 1;
/// What ssh itself exits with when it can't run a command.
const OWN_FAILURE: u32 = 255;
/// How long a command has to heed a hang-up.
const AFTER_HANG_UP: Duration = Duration::from_secs(2);

type Input = mpsc::Sender<io::Result<Bytes>>;

/// What a channel leads to.
pub enum Work {
    Command(Command),
    Sftp,
    Tunnel(Destination),
}

pub enum Destination {
    Port(u16),
    /// The path of a Unix socket.
    Socket(String),
}

pub struct Channel {
    pub work: Work,
    pub channel: russh::Channel<Msg>,
    pub session: Handle,
    /// Set once the client has closed the channel, or gone.
    pub closed: CancellationToken,
    pub streams: (Console, Peer, Input),
}

impl Channel {
    pub async fn run(self, environment: Environment, lease: Lease) {
        let Self { work, channel, session, closed, streams } = self;
        let (console, Peer { events, controls }, input) = streams;
        let (reader, writer) = channel.split();
        let failed = AtomicBool::new(false);
        let half_closed = AtomicBool::new(false);
        let call = async {
            let done = |()| Status::Exited(0);
            let result = match &work {
                Work::Command(command) => environment.execute(&lease, command, console).await,
                Work::Sftp => environment.sftp(&lease, console).await.map(done),
                Work::Tunnel(Destination::Port(port)) => {
                    environment.connect(&lease, *port, console).await.map(done)
                }
                Work::Tunnel(Destination::Socket(path)) => {
                    environment.connect_socket(&lease, path, console).await.map(done)
                }
            };
            result.inspect_err(|_| failed.store(true, Relaxed))
        };
        let output = closed.run_until_cancelled(async {
            deliver(events, &writer).await;
            // A failure ends the events too, in the same step in which the call returns.
            if matches!(work, Work::Tunnel(_)) && !failed.load(Relaxed) {
                half_closed.store(writer.eof().await.is_ok(), Relaxed);
            }
        });
        let hang_up = async {
            closed.cancelled().await;
            match work {
                // Both sides have ended, and the last of the input is still on its way.
                Work::Tunnel(_) if half_closed.load(Relaxed) => return,
                // As from sshd, so that what was started with `nohup` or in tmux goes on.
                Work::Command(_) => {
                    _ = controls.send(Control::Signal("SIGHUP".into()));
                    tokio::time::sleep(AFTER_HANG_UP).await;
                }
                _ => {}
            }
            _ = controls.send(Control::Cancel);
        };
        let feeding = async {
            let unended = feed(reader, input).await;
            if unended.is_some() && matches!(work, Work::Tunnel(_)) {
                _ = controls.send(Control::Cancel);
            }
            unended
        };
        let beside = async {
            let _kept_open = join(feeding, hang_up).await;
            pending().await
        };
        let result = tokio::select! {
            (result, _) = join(call, output) => result,
            never = beside => never,
        };
        let finish = async {
            match (&work, result) {
                (Work::Tunnel(_), Ok(_)) => {}
                (Work::Tunnel(_), Err(error)) => {
                    environment.log(Severity::Warning, &error.to_string())
                }
                (_, result) => report(result, &work, &writer, &session).await,
            }
            _ = writer.close().await;
        };
        closed.run_until_cancelled(finish).await;
    }
}

/// Passes the client's bytes on until the channel closes. Only an EOF ends the input, so that a
/// program never takes a part of it for the whole; without one, `input` is given back.
async fn feed(mut reader: ChannelReadHalf, input: Input) -> Option<Input> {
    let mut input = Some(input);
    while let Some(message) = reader.wait().await {
        match (message, &input) {
            (ChannelMsg::Data { data }, Some(input)) => _ = input.send(Ok(data)).await,
            (ChannelMsg::Eof, _) => input = None,
            _ => {}
        }
    }
    input
}

async fn deliver(mut events: mpsc::Receiver<Event>, writer: &ChannelWriteHalf<Msg>) {
    while let Some(event) = events.recv().await {
        _ = match event {
            Event::Output(Stream::Stdout, bytes) => writer.data_bytes(bytes).await,
            Event::Output(Stream::Stderr, bytes) => writer.extended_data_bytes(STDERR, bytes).await,
            Event::Started | Event::Gap(_) => Ok(()),
        };
    }
}

/// Tells the client how a program ended.
async fn report(
    result: Result<Status>,
    work: &Work,
    writer: &ChannelWriteHalf<Msg>,
    session: &Handle,
) {
    let failure = match result {
        Ok(Status::Exited(code)) => {
            _ = writer.exit_status(code.try_into().unwrap_or(OWN_FAILURE)).await;
            None
        }
        Ok(Status::Signalled(name)) => {
            let signal = Sig::Custom(name.trim_start_matches("SIG").into());
            let id = writer.id();
            let none = String::new;
            _ = session.exit_signal_request(id, signal, false, none(), none()).await;
            None
        }
        Ok(Status::TimedOut) => Some("the command was ended at its limit of 24 hours".into()),
        Ok(Status::Detached) => Some("the command was detached".into()),
        Err(error) => Some(error.to_string()),
    };
    if let Some(failure) = failure {
        let on_terminal = matches!(work, Work::Command(Command { terminal: Some(_), .. }));
        let line = format!("error: {failure}{}", if on_terminal { "\r\n" } else { "\n" });
        _ = writer.extended_data_bytes(STDERR, line).await;
        _ = writer.exit_status(OWN_FAILURE).await;
    }
    _ = writer.eof().await;
}
