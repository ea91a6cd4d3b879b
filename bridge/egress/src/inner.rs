//! The sandbox's side of one connection, before and after it is accepted.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bridge_runner::lock;
use smoltcp::iface::SocketHandle;
use smoltcp::socket::tcp::{RecvError, State};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::packets::Flow;
use crate::stack::Stack;

/// How often a connection that nobody reads is looked at for a reset.
const RESET_CHECK: Duration = Duration::from_secs(30);

/// A connection that the sandbox has asked for. Dropping it refuses that.
pub struct Knock {
    stack: Arc<Mutex<Stack>>,
    pub flow: Flow,
    first: Option<Vec<u8>>,
}

impl Knock {
    pub fn new(stack: Arc<Mutex<Stack>>, flow: Flow, first: &[u8]) -> Self {
        Self { stack, flow, first: Some(first.into()) }
    }

    pub fn accept(mut self) -> Inner {
        let socket = lock(&self.stack).accept(self.flow, &self.first.take().unwrap_or_default());
        let stack = self.stack.clone();
        Inner(Arc::new(Accepted { stack, flow: self.flow, socket, has_ended: Mutex::new(false) }))
    }
}

impl Drop for Knock {
    fn drop(&mut self) {
        self.first.iter().for_each(|first| lock(&self.stack).refuse(self.flow, first));
    }
}

/// An accepted connection. Dropping its last clone before a shutdown resets it.
#[derive(Clone)]
pub struct Inner(Arc<Accepted>);

struct Accepted {
    stack: Arc<Mutex<Stack>>,
    flow: Flow,
    socket: SocketHandle,
    /// Whether its end has been sent.
    has_ended: Mutex<bool>,
}

impl Drop for Accepted {
    fn drop(&mut self) {
        lock(&self.stack).release(self.flow, self.socket, *lock(&self.has_ended));
    }
}

impl Inner {
    /// Resolves some time after a reset. A reader that has had the sandbox's end would miss one.
    pub async fn reset(&self) {
        let Accepted { stack, socket, has_ended, .. } = &*self.0;
        while *lock(has_ended) || lock(stack).socket(*socket).is_active() {
            tokio::time::sleep(RESET_CHECK).await;
        }
    }
}

fn reset<T>() -> Poll<io::Result<T>> {
    Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()))
}

impl AsyncRead for Inner {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut stack = lock(&self.0.stack);
        let socket = stack.socket(self.0.socket);
        let read = socket.recv(|bytes| {
            let count = bytes.len().min(buffer.remaining());
            buffer.put_slice(&bytes[..count]);
            (count, count)
        });
        match read {
            Ok(1..) | Err(RecvError::Finished) => Poll::Ready(Ok(())),
            Err(RecvError::InvalidState) if socket.state() != State::SynReceived => reset(),
            _ => {
                socket.register_recv_waker(context.waker());
                Poll::Pending
            }
        }
    }
}

impl AsyncWrite for Inner {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut stack = lock(&self.0.stack);
        let socket = stack.socket(self.0.socket);
        match socket.send_slice(bytes) {
            Ok(count) if count > 0 || bytes.is_empty() => Poll::Ready(Ok(count)),
            Err(_) if socket.state() != State::SynReceived => reset(),
            _ => {
                socket.register_send_waker(context.waker());
                Poll::Pending
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut stack = lock(&self.0.stack);
        let socket = stack.socket(self.0.socket);
        // A close in mid-handshake would forget to finish that.
        if socket.state() == State::SynReceived {
            socket.register_send_waker(context.waker());
            return Poll::Pending;
        }
        socket.close();
        drop(stack);
        *lock(&self.0.has_ended) = true;
        Poll::Ready(Ok(()))
    }
}
