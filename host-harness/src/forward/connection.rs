//! One TCP connection, carried to a port in a sandbox.

use std::future::pending;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::join;
use rustix::net::sockopt::set_socket_linger;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use crate::bindings::{Control, Lease};
use crate::console::{Console, Event, Peer};
use crate::environment::Environment;
use crate::error::Result;

/// A console queues eight reads, which is all that one request can carry. This keeps an upload
/// moving on a slow link, and a read is only as large as what has arrived.
const MOST_READ_BYTES: u64 = 512 << 10;

/// What the connections of one forward share.
pub struct Route {
    pub environment: Environment,
    pub lease: Lease,
    /// Resets every connection.
    pub stop: CancellationToken,
    /// Told whenever bytes have been delivered.
    pub delivered: Notify,
}

impl Route {
    /// The error is the sandbox's side's. One on this side only resets the other.
    pub async fn carry(&self, mut socket: TcpStream, port: u16) -> Result<()> {
        _ = socket.set_nodelay(true);
        // Until both sides have ended a close is a reset, even that of a process that is killed.
        _ = socket.set_zero_linger();
        let (console, Peer { events, controls }, input) = Console::streaming();
        let (reader, mut writer) = socket.split();
        let (abandoned, failed) = (self.stop.child_token(), AtomicBool::new(false));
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
            match abandoned.run_until_cancelled(read(reader, &input)).await {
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
}

async fn read(reader: ReadHalf<'_>, input: &mpsc::Sender<io::Result<Bytes>>) -> io::Result<()> {
    while let Ok(room) = input.reserve().await {
        reader.readable().await?;
        let waiting = rustix::io::ioctl_fionread(reader.as_ref())?;
        let mut bytes = Vec::with_capacity(waiting.clamp(1, MOST_READ_BYTES) as usize);
        match reader.try_read_buf(&mut bytes) {
            Ok(0) => break,
            Ok(_) => room.send(Ok(bytes.into())),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
