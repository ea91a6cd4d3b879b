//! `wasi:io` streams over bounded channels.

use std::io;

use bridge_wire::frame::Stream;
use bytes::Bytes;
use tokio::sync::mpsc::error::{TryRecvError, TrySendError};
use tokio::sync::mpsc::{OwnedPermit, Receiver, Sender};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

const CHUNK_BYTES: usize = 1 << 20;

/// What a command does, in the order in which it did it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Started,
    Output(Stream, Bytes),
    /// This many bytes of a detached command's output were overwritten.
    Gap(u64),
}

pub struct Stdin {
    chunks: Receiver<io::Result<Bytes>>,
    /// The rest of the last chunk.
    current: io::Result<Bytes>,
}

impl Stdin {
    pub fn new(chunks: Receiver<io::Result<Bytes>>) -> Self {
        Self { chunks, current: Ok(Bytes::new()) }
    }

    fn is_spent(&self) -> bool {
        self.current.as_ref().is_ok_and(Bytes::is_empty)
    }
}

#[async_trait::async_trait]
impl Pollable for Stdin {
    async fn ready(&mut self) {
        while self.is_spent()
            && let Some(chunk) = self.chunks.recv().await
        {
            self.current = chunk;
        }
    }
}

impl InputStream for Stdin {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        while self.is_spent() {
            self.current = match self.chunks.try_recv() {
                Ok(chunk) => chunk,
                Err(TryRecvError::Empty) => return Ok(Bytes::new()),
                Err(TryRecvError::Disconnected) => return Err(StreamError::Closed),
            };
        }
        match &mut self.current {
            Ok(bytes) => Ok(bytes.split_to(size.min(bytes.len()))),
            Err(error) => Err(StreamError::LastOperationFailed(wasmtime::format_err!("{error}"))),
        }
    }
}

/// One of the two output streams. They share a channel, which keeps their order.
pub struct Writer {
    stream: Stream,
    events: Sender<Event>,
    permit: Option<OwnedPermit<Event>>,
}

impl Writer {
    pub fn new(stream: Stream, events: Sender<Event>) -> Self {
        Self { stream, events, permit: None }
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        if self.permit.is_none() {
            self.permit = self.events.clone().reserve_owned().await.ok();
        }
    }
}

impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        if self.permit.is_none() {
            match self.events.clone().try_reserve_owned() {
                Ok(permit) => self.permit = Some(permit),
                Err(TrySendError::Full(_)) => return Ok(0),
                Err(TrySendError::Closed(_)) => return Err(StreamError::Closed),
            }
        }
        Ok(CHUNK_BYTES)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if !bytes.is_empty() {
            let permit = self.permit.take().filter(|_| bytes.len() <= CHUNK_BYTES);
            permit
                .ok_or_else(|| StreamError::trap("wrote more than check-write allowed"))?
                .send(Event::Output(self.stream, bytes));
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}
