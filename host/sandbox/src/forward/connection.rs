//! One TCP connection, carried to a port in a sandbox.

use std::future::pending;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use host_runtime::{Console, Control, Environment, Event, Lease, Peer, Result};
use rustix::net::sockopt::set_socket_linger;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

type Input = mpsc::Sender<io::Result<Bytes>>;

/// A console queues eight chunks of input, which is all that one round trip can carry. So a few
/// connections get large chunks, and hundreds share the same memory.
const SHARED_CHUNK_BYTES: usize = 2 << 20;
const MOST_CHUNK_BYTES: usize = 512 << 10;
const LEAST_CHUNK_BYTES: usize = 8 << 10;
/// How long a chunk that is growing waits for more.
const GATHER: Duration = Duration::from_millis(5);

/// What the connections of one forward share.
pub struct Route {
    pub environment: Environment,
    pub lease: Lease,
    /// Resets every connection.
    pub stop: CancellationToken,
    /// Told whenever bytes have been delivered.
    pub delivered: Notify,
    /// How many connections there are.
    pub open: AtomicUsize,
}

impl Route {
    /// The error is the sandbox's side's. One on this side only resets the other.
    pub async fn carry(&self, mut socket: TcpStream, port: u16) -> Result<()> {
        _ = socket.set_nodelay(true);
        // Until both sides have ended a close is a reset, even that of a process that is killed.
        _ = socket.set_zero_linger();
        let (console, Peer { events, controls }, input) = Console::streaming();
        let (reader, mut writer) = socket.split();
        let abandoned = self.stop.child_token();
        let failed = AtomicBool::new(false);
        let call = async {
            let result = self.environment.connect(&self.lease, port, console).await;
            result.inspect_err(|_| failed.store(true, Relaxed))
        };
        let output = async {
            let mut events = events;
            let deliver = async {
                while let Some(event) = events.recv().await {
                    if let Event::Output(_, bytes) = event {
                        writer.write_all(&bytes).await?;
                        self.delivered.notify_one();
                    }
                }
                // A failure ends the events too, in the same step in which the call returns.
                if failed.load(Relaxed) { Ok(()) } else { writer.shutdown().await }
            };
            if let Some(Err(_)) = abandoned.run_until_cancelled(deliver).await {
                abandoned.cancel();
            }
        };
        let feed = async {
            // After a failure the input stays open, or the server would take it for a clean end.
            match abandoned.run_until_cancelled(self.read(reader, &input)).await {
                Some(Ok(())) => drop(input),
                _ => abandoned.cancel(),
            }
            abandoned.cancelled().await;
            _ = controls.send(Control::Cancel);
            pending().await
        };
        let result = tokio::select! {
            (result, ()) = join(call, output) => result,
            never = feed => never,
        };
        if abandoned.is_cancelled() {
            return Ok(());
        }
        result.map(|()| _ = set_socket_linger(&socket, None))
    }

    /// Passes on what the client sends, until its end.
    async fn read(&self, reader: ReadHalf<'_>, input: &Input) -> io::Result<()> {
        while let Ok(place) = input.reserve().await {
            let share = SHARED_CHUNK_BYTES / self.open.load(Relaxed).max(1);
            let most = share.clamp(LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES);
            let mut chunk = Vec::new();
            let mut more = read_some(&reader, &mut chunk, most).await?;
            // While earlier chunks wait for the link, this one loses nothing by growing.
            while more && chunk.len() < most && input.capacity() + 1 < input.max_capacity() {
                let read = timeout(GATHER, read_some(&reader, &mut chunk, most));
                let Ok(read) = read.await else { break };
                more = read?;
            }
            place.send(Ok(chunk.into()));
            if !more {
                break;
            }
        }
        Ok(())
    }
}

/// Adds to `chunk`, which takes no memory for bytes that have not come. False at the end.
async fn read_some(reader: &ReadHalf<'_>, chunk: &mut Vec<u8>, most: usize) -> io::Result<bool> {
    loop {
        reader.readable().await?;
        let waiting = rustix::io::ioctl_fionread(reader.as_ref())? as usize;
        chunk.reserve_exact(waiting.clamp(1, most - chunk.len()));
        match reader.try_read_buf(chunk) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => return Ok(read? > 0),
        }
    }
}
