//! Answering a client that has closed its sending side, and waits for its reply.
//!
//! TCP shows such a client just as it does one that has left, and most requests must end as soon as
//! their client has left. hyper can be told which to assume only for a whole connection, before it
//! has read a request. So the end of the stream is kept from it, for the requests that allow that.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, sleep};

/// Only a write shows that a client has left. With none for this long, it is taken to have.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct HalfClose {
    /// Whether the client of the latest request may end its side and still be answered.
    pub is_allowed: AtomicBool,
    /// Told once it has.
    pub came: Notify,
}

/// A stream whose end is held back while its [`HalfClose`] is allowed.
pub struct HeldOpen<S> {
    pub stream: S,
    half_close: Arc<HalfClose>,
    /// Runs from the end of the stream, and anew from each later write.
    silence: Option<Pin<Box<Sleep>>>,
}

impl<S> HeldOpen<S> {
    pub fn new(stream: S, half_close: Arc<HalfClose>) -> Self {
        Self { stream, half_close, silence: None }
    }

    fn break_silence(&mut self) {
        if let Some(silence) = &mut self.silence {
            silence.as_mut().reset(Instant::now() + LONGEST_SILENCE);
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for HeldOpen<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if buffer.filled().len() > before || !self.half_close.is_allowed.load(Relaxed) {
            return Poll::Ready(Ok(()));
        }
        self.half_close.came.notify_one();
        let silence = self.silence.get_or_insert_with(|| Box::pin(sleep(LONGEST_SILENCE)));
        silence.as_mut().poll(context).map(Ok)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for HeldOpen<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, parts));
        self.break_silence();
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, empty};
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_allowed_end_is_held_back_until_nothing_has_been_written_for_a_while() {
        let half_close = Arc::new(HalfClose::default());
        let mut stream = HeldOpen::new(empty(), half_close.clone());
        let start = Instant::now();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(start.elapsed(), Duration::ZERO);

        half_close.is_allowed.store(true, Relaxed);
        assert!(timeout(LONGEST_SILENCE / 2, stream.read(&mut [0])).await.is_err());
        stream.write_all(b"more").await.unwrap();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(start.elapsed().as_secs(), LONGEST_SILENCE.as_secs() * 3 / 2);
    }
}
