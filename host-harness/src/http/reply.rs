//! A reply's body, which fails when the connection goes silent.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Limited};
use tokio::time::{Sleep, sleep, timeout};
use wasmtime_wasi_http::Error;

use super::pool::Connections;

/// How long, and for how many bytes, an abandoned body is read to save its connection.
const DRAIN: (Duration, usize) = (Duration::from_secs(1), 4096);

pub struct Reply {
    /// None once it has ended.
    body: Option<reqwest::Body>,
    patience: Duration,
    /// Runs only while the reader is waiting, so a slow reader is not a silent bridge.
    silence: Option<Pin<Box<Sleep>>>,
    connections: Arc<Connections>,
}

impl Reply {
    pub fn new(
        body: reqwest::Body,
        patience: Option<Duration>,
        connections: Arc<Connections>,
    ) -> Self {
        Self {
            body: Some(body),
            patience: patience.unwrap_or(Duration::MAX),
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
                let patience = self.patience;
                ready!(
                    self.silence
                        .get_or_insert_with(|| Box::pin(sleep(patience)))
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

/// The plugin stops reading at the exit record, a few bytes before the end of the body. A
/// connection is only used again once those have been read.
impl Drop for Reply {
    fn drop(&mut self) {
        if let (Some(body), Ok(runtime)) = (self.body.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                drop(timeout(DRAIN.0, Limited::new(body, DRAIN.1).collect()).await)
            });
        }
    }
}
