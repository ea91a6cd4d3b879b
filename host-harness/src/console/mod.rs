//! A command's live input, output and controls: the WIT `console`, and the host's end of it.

mod streams;

use std::io;

use bridge_wire::frame::Stream;
use bytes::Bytes;
use tokio::sync::mpsc;
use wasmtime::component::Resource;
use wasmtime::format_err;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, subscribe};

use self::streams::{Stdin, Writer};
use crate::bindings::Control;
use crate::bindings::imports::live::HostConsole;
use crate::runtime::State;

/// How many chunks wait in each direction before the writer is held up.
const QUEUED_CHUNKS: usize = 8;

/// What a command does, in the order in which it did it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Started,
    Output(Stream, Bytes),
    /// This many bytes of a detached command's output were overwritten.
    Gap(u64),
}

/// The end that a call is given.
pub struct Console {
    stdin: Option<Stdin>,
    stdout_taken: bool,
    stderr_taken: bool,
    events: mpsc::Sender<Event>,
    controls: mpsc::UnboundedReceiver<Control>,
    next_control: Option<Control>,
}

/// The end that the host keeps.
pub struct Peer {
    /// Closes when the call is over. Dropping it discards further output.
    pub events: mpsc::Receiver<Event>,
    pub controls: mpsc::UnboundedSender<Control>,
}

impl Console {
    /// A console whose stdin is streamed: it ends when the sender is dropped, and an error in it
    /// fails the command.
    pub fn streaming() -> (Self, Peer, mpsc::Sender<io::Result<Bytes>>) {
        let (input, stdin) = mpsc::channel(QUEUED_CHUNKS);
        let (events, events_out) = mpsc::channel(QUEUED_CHUNKS);
        let (controls_in, controls) = mpsc::unbounded_channel();
        let console = Self {
            stdin: Some(Stdin::new(stdin)),
            stdout_taken: false,
            stderr_taken: false,
            events,
            controls,
            next_control: None,
        };
        (console, Peer { events: events_out, controls: controls_in }, input)
    }

    /// A console whose whole stdin is known.
    pub fn with_input(stdin: impl Into<Bytes>) -> (Self, Peer) {
        let (console, peer, input) = Self::streaming();
        _ = input.try_send(Ok(stdin.into()));
        (console, peer)
    }

    /// Waits for the first input, or its end, so that it can ride in the command's start.
    pub async fn primed(mut self) -> Self {
        if let Some(stdin) = &mut self.stdin {
            stdin.ready().await;
        }
        self
    }

    fn writer(&mut self, stream: Stream) -> wasmtime::Result<DynOutputStream> {
        let taken =
            if stream == Stream::Stdout { &mut self.stdout_taken } else { &mut self.stderr_taken };
        if std::mem::replace(taken, true) {
            return Err(format_err!("a console's stream was taken twice"));
        }
        Ok(Box::new(Writer::new(stream, self.events.clone())))
    }
}

#[async_trait::async_trait]
impl Pollable for Console {
    async fn ready(&mut self) {
        if self.next_control.is_none() {
            match self.controls.recv().await {
                Some(control) => self.next_control = Some(control),
                None => std::future::pending().await,
            }
        }
    }
}

impl HostConsole for State {
    fn stdin(&mut self, console: Resource<Console>) -> wasmtime::Result<Resource<DynInputStream>> {
        let stdin = self
            .table
            .get_mut(&console)?
            .stdin
            .take()
            .ok_or_else(|| format_err!("a console's stdin was taken twice"))?;
        Ok(self.table.push(Box::new(stdin) as DynInputStream)?)
    }

    fn stdout(
        &mut self,
        console: Resource<Console>,
    ) -> wasmtime::Result<Resource<DynOutputStream>> {
        let writer = self.table.get_mut(&console)?.writer(Stream::Stdout)?;
        Ok(self.table.push(writer)?)
    }

    fn stderr(
        &mut self,
        console: Resource<Console>,
    ) -> wasmtime::Result<Resource<DynOutputStream>> {
        let writer = self.table.get_mut(&console)?.writer(Stream::Stderr)?;
        Ok(self.table.push(writer)?)
    }

    fn subscribe(&mut self, console: Resource<Console>) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe(&mut self.table, console)
    }

    fn next_control(&mut self, console: Resource<Console>) -> wasmtime::Result<Option<Control>> {
        let console = self.table.get_mut(&console)?;
        Ok(console.next_control.take().or_else(|| console.controls.try_recv().ok()))
    }

    async fn started(&mut self, console: Resource<Console>) -> wasmtime::Result<()> {
        _ = self.table.get_mut(&console)?.events.send(Event::Started).await;
        Ok(())
    }

    async fn gap(&mut self, console: Resource<Console>, bytes: u64) -> wasmtime::Result<()> {
        _ = self.table.get_mut(&console)?.events.send(Event::Gap(bytes)).await;
        Ok(())
    }

    fn drop(&mut self, console: Resource<Console>) -> wasmtime::Result<()> {
        self.table.delete(console)?;
        Ok(())
    }
}
