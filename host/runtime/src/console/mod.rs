//! A command's live input, output and controls: the WIT `console`, and the host's end of it.

mod streams;

use std::io;

use bridge_wire::frame::Stream;
use bytes::Bytes;
use tokio::sync::mpsc;
use wasmtime::component::Resource;
use wasmtime::format_err;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, subscribe};

pub use self::streams::Event;
use self::streams::{Stdin, Writer};
use crate::bindings::Control;
use crate::bindings::imports::live::{self, HostConsole};
use crate::engine::{State, retyped};

/// How many chunks wait in each direction before the writer is held up.
const QUEUED_CHUNKS: usize = 8;

/// The end that a call is given.
pub struct Console {
    stdin: Option<Stdin>,
    stdout: Option<Writer>,
    stderr: Option<Writer>,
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
            stdout: Some(Writer::new(Stream::Stdout, events.clone())),
            stderr: Some(Writer::new(Stream::Stderr, events.clone())),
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

    /// Makes stdout the peer's only events, so that they end when it does: a half-close.
    pub(crate) fn ending_with_stdout(mut self) -> Self {
        let (unheard, _) = mpsc::channel(1);
        self.stderr = Some(Writer::new(Stream::Stderr, unheard.clone()));
        self.events = unheard;
        self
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

type Handle = Resource<live::Console>;

impl State {
    fn console(&mut self, handle: Handle) -> wasmtime::Result<&mut Console> {
        Ok(self.table.get_mut(&retyped(handle))?)
    }
}

fn once<T>(stream: &mut Option<T>) -> wasmtime::Result<T> {
    stream.take().ok_or_else(|| format_err!("a console's stream was taken twice"))
}

impl HostConsole for State {
    fn stdin(&mut self, console: Handle) -> wasmtime::Result<Resource<DynInputStream>> {
        let stdin = once(&mut self.console(console)?.stdin)?;
        Ok(self.table.push(Box::new(stdin) as DynInputStream)?)
    }

    fn stdout(&mut self, console: Handle) -> wasmtime::Result<Resource<DynOutputStream>> {
        let writer = once(&mut self.console(console)?.stdout)?;
        Ok(self.table.push(Box::new(writer) as DynOutputStream)?)
    }

    fn stderr(&mut self, console: Handle) -> wasmtime::Result<Resource<DynOutputStream>> {
        let writer = once(&mut self.console(console)?.stderr)?;
        Ok(self.table.push(Box::new(writer) as DynOutputStream)?)
    }

    fn subscribe(&mut self, console: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe(&mut self.table, retyped::<_, Console>(console))
    }

    fn next_control(&mut self, console: Handle) -> wasmtime::Result<Option<Control>> {
        let console = self.console(console)?;
        Ok(console.next_control.take().or_else(|| console.controls.try_recv().ok()))
    }

    async fn started(&mut self, console: Handle) -> wasmtime::Result<()> {
        _ = self.console(console)?.events.send(Event::Started).await;
        Ok(())
    }

    async fn gap(&mut self, console: Handle, bytes: u64) -> wasmtime::Result<()> {
        _ = self.console(console)?.events.send(Event::Gap(bytes)).await;
        Ok(())
    }

    fn drop(&mut self, console: Handle) -> wasmtime::Result<()> {
        self.table.delete::<Console>(retyped(console))?;
        Ok(())
    }
}
