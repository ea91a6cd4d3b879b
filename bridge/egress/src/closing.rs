//! Takes a host's plain close of a TLS connection for the end of its data, as most clients do.
//!
//! Many servers send no `close_notify`. A reset is still an error, and so is a body that falls short
//! of its length.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};

pub struct EndsAtClose<R>(pub R);

impl<R: AsyncRead + Unpin> AsyncRead for EndsAtClose<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}
