//! The host's end of a file transfer: the WIT `transfer`, which packs and unpacks on a thread.

use std::io::{self, Read, Write};

use bridge_transfer::{Limits, Mapping, Progress};
use bridge_wire::frame::Stream;
use bytes::{Buf, Bytes};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use wasmtime::component::Resource;
use wasmtime::format_err;

use crate::bindings::imports::live::{self, HostTransfer};
use crate::bindings::{Control, Problem, Totals};
use crate::console::{Console, Event, Peer};
use crate::runtime::{State, retyped};

/// How much of what the sandbox's end says on stderr is kept for an error.
const COMPLAINT_BYTES: usize = 500;

/// A batch of paths to move. The component gets a handle to it and never sees a path.
pub struct Transfer {
    job: Option<Job>,
    running: Option<JoinHandle<Result<Totals, Problem>>>,
}

struct Job {
    mappings: Vec<Mapping>,
    /// Set when the files come from the sandbox.
    pull_limits: Option<Limits>,
    progress: Box<dyn FnMut(Progress) + Send>,
}

impl Transfer {
    /// From this machine into the sandbox.
    pub fn push(mappings: Vec<Mapping>) -> Self {
        Self::new(mappings, None)
    }

    /// From the sandbox, which is not trusted, to this machine.
    pub fn pull(mappings: Vec<Mapping>, limits: Limits) -> Self {
        Self::new(mappings, Some(limits))
    }

    fn new(mappings: Vec<Mapping>, pull_limits: Option<Limits>) -> Self {
        Self { job: Some(Job { mappings, pull_limits, progress: Box::new(|_| {}) }), running: None }
    }

    pub fn on_progress(mut self, progress: impl FnMut(Progress) + Send + 'static) -> Self {
        if let Some(job) = &mut self.job {
            job.progress = Box::new(progress);
        }
        self
    }
}

impl Job {
    fn run(
        mut self,
        Peer { events, controls }: Peer,
        input: mpsc::Sender<io::Result<Bytes>>,
    ) -> Result<Totals, Problem> {
        let mut from = FromSandbox { events, current: Bytes::new(), complaint: Vec::new() };
        let result = match self.pull_limits {
            Some(limits) => bridge_transfer::pull(
                &self.mappings,
                limits,
                &mut from,
                ToSandbox(input),
                &mut self.progress,
            ),
            None => bridge_transfer::push(
                &self.mappings,
                &mut from,
                ToSandbox(input),
                &mut self.progress,
            ),
        };
        result.map(|totals| Totals { files: totals.files, bytes: totals.bytes }).map_err(|error| {
            // The other end may have gigabytes more to say.
            _ = controls.send(Control::Cancel);
            let complaint = String::from_utf8_lossy(&from.complaint).replace(char::is_control, " ");
            let (code, message) = match error.is_stream_failure() {
                true => ("transfer_interrupted", format!("{error} {complaint}").trim().into()),
                false => ("transfer_failed", error.to_string()),
            };
            Problem { code: code.into(), message, hint: None }
        })
    }
}

struct FromSandbox {
    events: mpsc::Receiver<Event>,
    current: Bytes,
    complaint: Vec<u8>,
}

impl Read for FromSandbox {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            match self.events.blocking_recv() {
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

struct ToSandbox(mpsc::Sender<io::Result<Bytes>>);

impl Write for ToSandbox {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl HostTransfer for State {
    async fn open(
        &mut self,
        transfer: Resource<live::Transfer>,
    ) -> wasmtime::Result<Resource<live::Console>> {
        let transfer = self.table.get_mut::<Transfer>(&retyped(transfer))?;
        let job = transfer.job.take().ok_or_else(|| format_err!("a transfer was opened twice"))?;
        let (console, peer, input) = Console::streaming();
        transfer.running = Some(tokio::task::spawn_blocking(move || job.run(peer, input)));
        let console = console.primed().await;
        Ok(retyped(self.table.push(console)?))
    }

    async fn finish(
        &mut self,
        transfer: Resource<live::Transfer>,
    ) -> wasmtime::Result<Result<Totals, Problem>> {
        let running = self.table.get_mut::<Transfer>(&retyped(transfer))?.running.take();
        Ok(running.ok_or_else(|| format_err!("a transfer that is not open was finished"))?.await?)
    }

    fn drop(&mut self, transfer: Resource<live::Transfer>) -> wasmtime::Result<()> {
        self.table.delete::<Transfer>(retyped(transfer))?;
        Ok(())
    }
}
