//! The stdin and stdout of a transfer's command, as blocking streams.

use std::io::{self, Read, Write};
use std::time::Duration;

use bridge_wire::frame::Stream;
use bytes::{Buf, Bytes};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::bindings::{Control, Problem};
use crate::console::{Console, Event, Peer};
use crate::error::{Error, ErrorKind};

/// How much of what the sandbox's end says on stderr is kept for an error.
const COMPLAINT_BYTES: usize = 500;
/// How long the sandbox's end has to notice the end of its input, before it is cancelled.
const GRACE: Duration = Duration::from_secs(2);
/// An end that writes this many chunks meanwhile is sending, and has nothing to clean up.
const GRACE_CHUNKS: usize = 4;

pub(super) struct Streams {
    peer: Peer,
    input: mpsc::Sender<io::Result<Bytes>>,
}

impl Streams {
    pub fn new() -> (Self, Console) {
        let (console, peer, input) = Console::streaming();
        (Self { peer, input }, console)
    }

    /// Runs `conversation`, and sees to it that the command ends. It blocks, and its streams fail once
    /// `stop` is cancelled. A failure comes with the words that the plugin is to be given for it.
    pub fn talk<T>(
        self,
        runtime: &Handle,
        stop: &CancellationToken,
        conversation: impl FnOnce(&mut dyn Read, &mut dyn Write) -> Result<T, bridge_transfer::Error>,
    ) -> Result<T, (bridge_transfer::Error, Problem)> {
        let Self { peer: Peer { events, controls }, input } = self;
        let waiter = Waiter { runtime, stop };
        let mut from = FromSandbox { waiter, events, current: Bytes::new(), complaint: Vec::new() };
        let result = conversation(&mut from, &mut ToSandbox { waiter, input });
        let FromSandbox { mut events, complaint, .. } = from;
        result.map_err(|error| {
            runtime.spawn(async move {
                // The end of its input lets the runner delete what it had half written.
                let ended = tokio::time::timeout(GRACE, async {
                    for _ in 0..GRACE_CHUNKS {
                        events.recv().await?;
                    }
                    Some(())
                });
                if ended.await != Ok(None) {
                    _ = controls.send(Control::Cancel);
                }
            });
            let problem = problem(&error, &String::from_utf8_lossy(&complaint));
            (error, problem)
        })
    }
}

/// Only the sandbox knows why a stream broke, so its `complaint` is the message if it made one.
fn problem(error: &bridge_transfer::Error, complaint: &str) -> Problem {
    let lines = complaint.split(char::is_control).map(str::trim);
    let causes = Vec::from_iter(lines.filter(|it| !it.is_empty() && !it.starts_with("hint: ")));
    let (code, message) = match error.is_stream_failure() {
        true if causes.is_empty() => ("transfer_interrupted", error.message().into()),
        true => ("transfer_interrupted", causes.join("; ")),
        false => ("transfer_failed", error.message().into()),
    };
    Problem { code: code.into(), message, hint: Some(error.hint().into()) }
}

impl From<bridge_transfer::Error> for Error {
    fn from(error: bridge_transfer::Error) -> Self {
        Self::of(ErrorKind::Other, problem(&error, ""))
    }
}

#[derive(Clone, Copy)]
struct Waiter<'a> {
    runtime: &'a Handle,
    stop: &'a CancellationToken,
}

impl Waiter<'_> {
    fn wait<T>(self, work: impl Future<Output = T>) -> io::Result<T> {
        let done = self.runtime.block_on(self.stop.run_until_cancelled(work));
        done.ok_or_else(|| io::Error::other("it was stopped"))
    }
}

struct FromSandbox<'a> {
    waiter: Waiter<'a>,
    events: mpsc::Receiver<Event>,
    current: Bytes,
    complaint: Vec<u8>,
}

impl Read for FromSandbox<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            match self.waiter.wait(self.events.recv())? {
                Some(Event::Output(Stream::Stdout, bytes)) => self.current = bytes,
                Some(Event::Output(Stream::Stderr, bytes)) => {
                    self.complaint.extend(bytes.iter().take(COMPLAINT_BYTES - self.complaint.len()))
                }
                Some(Event::Started | Event::Gap(_)) => {}
                None => break,
            }
        }
        (&mut self.current).reader().read(buffer)
    }
}

struct ToSandbox<'a> {
    waiter: Waiter<'a>,
    input: mpsc::Sender<io::Result<Bytes>>,
}

impl Write for ToSandbox<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.waiter.wait(self.input.send(Ok(Bytes::copy_from_slice(bytes))))?;
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_stream_is_explained_by_what_the_sandbox_said_of_it() {
        let broken = bridge_transfer::serve(io::empty(), io::sink()).unwrap_err();
        let said = problem(&broken, &format!("the sandbox is going to sleep\n{broken}\n")).message;
        assert_eq!(said, format!("the sandbox is going to sleep; {}", broken.message()));
        assert_eq!(problem(&broken, "").message, broken.message());
    }
}
