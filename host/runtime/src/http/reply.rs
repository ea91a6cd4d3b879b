//! A reply's body, which fails when the connection goes silent.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::{Sleep, sleep};
use wasmtime_wasi_http::Error;

use super::pool::Connections;

pub struct Reply {
    /// None once it has ended.
    body: Option<reqwest::Body>,
    silence_limit: Duration,
    /// Runs only while the reader is waiting, so a slow reader is not a silent bridge.
    silence: Option<Pin<Box<Sleep>>>,
    connections: Arc<Connections>,
}

impl Reply {
    pub fn new(
        body: reqwest::Body,
        silence_limit: Option<Duration>,
        connections: Arc<Connections>,
    ) -> Self {
        Self {
            body: Some(body),
            silence_limit: silence_limit.unwrap_or(Duration::MAX),
            silence: None,
            connections,
        }
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = match Pin::new(body).poll_frame(context) {
            Poll::Ready(frame) => frame.map(|frame| frame.map_err(|_| Error::ConnectionTerminated)),
            Poll::Pending => {
                let silence_limit = self.silence_limit;
                ready!(
                    self.silence
                        .get_or_insert_with(|| Box::pin(sleep(silence_limit)))
                        .as_mut()
                        .poll(context)
                );
                self.connections.distrust();
                Some(Err(Error::ConnectionReadTimeout))
            }
        };
        self.silence = None;
        if !matches!(frame, Some(Ok(_))) {
            self.body = None;
        }
        Poll::Ready(frame)
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(body) = self.body.take() {
            self.connections.drain(body);
        }
    }
}
