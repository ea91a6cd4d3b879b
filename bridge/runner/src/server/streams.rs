//! A command's output and input over HTTP.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, HeaderValue};
use axum::response::Response;
use bridge_http::Upload;
use bridge_wire::MAX_BODY_BYTES;
use bridge_wire::command::{HEARTBEAT_MS, MIN_HEARTBEAT_MS, StdinState};
use bridge_wire::error::ErrorBody;
use bridge_wire::frame::{self, Frame};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde::Deserialize;
use tokio::time::timeout;

use super::parts::next_parts;
use super::runner::Runner;
use crate::command::{Command, Streams};
use crate::output::Reader;

/// The query of a request about a command.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    offset: Option<u64>,
    /// Whether the sender started the command. One that doesn't say is taken to have.
    starter: Option<bool>,
    #[serde(default)]
    end: bool,
    /// Whether this input may have overtaken some that was sent before it.
    #[serde(default)]
    early: bool,
    heartbeat_ms: Option<u64>,
}

impl Options {
    /// For a start, whose stream always begins at the first byte.
    pub fn rewound(self) -> Self {
        Self { offset: None, ..self }
    }

    pub fn is_starter(&self) -> bool {
        self.starter.unwrap_or(true)
    }

    fn heartbeat(&self) -> Duration {
        let asked = self.heartbeat_ms.unwrap_or(HEARTBEAT_MS);
        Duration::from_millis(asked.clamp(MIN_HEARTBEAT_MS, HEARTBEAT_MS))
    }
}

pub fn beyond_output(offset: u64) -> ErrorBody {
    ErrorBody::invalid(format!("the offset {offset} is beyond the command's output"))
}

/// A reply whose parts are sent as they come.
pub fn streamed(
    content_type: &'static str,
    parts: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let mut response = Response::new(Body::from_stream(parts.map(Ok::<_, Infallible>)));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Holds a reply's head for a moment, so that a quick command's whole reply is one write.
pub async fn gather(command: &Command) {
    let output =
        command.until(|it| (it.output.end() > 0 || it.output.exit().is_some()).then_some(()));
    let _ = timeout(Duration::from_millis(10), output).await;
}

/// Counts as an open stream of a command's starter until it is dropped.
pub struct StarterStream(Arc<Command>);

impl StarterStream {
    pub fn open(command: &Arc<Command>) -> Self {
        command.streams().starter.opened_stream();
        Self(command.clone())
    }
}

impl Drop for StarterStream {
    fn drop(&mut self) {
        self.0.streams().starter.closed_stream(Instant::now());
    }
}

struct Outgoing {
    runner: Arc<Runner>,
    command: Arc<Command>,
    starter: Option<StarterStream>,
    reader: Reader,
    ready: VecDeque<Bytes>,
}

pub fn output(
    runner: Arc<Runner>,
    command: Arc<Command>,
    options: Options,
) -> Result<Response, ErrorBody> {
    let offset = options.offset.unwrap_or(0);
    let reader = command.streams().output.reader(offset).ok_or_else(|| beyond_output(offset))?;
    let starter = options.is_starter().then(|| StarterStream::open(&command));
    let outgoing = Outgoing { runner, command, starter, reader, ready: VecDeque::new() };
    let parts = futures_util::stream::unfold(outgoing, move |mut it| async move {
        if it.ready.is_empty() && !it.reader.is_done() {
            let frames = it.command.until(|streams| {
                it.reader.set_trims(streams.starter.allows(options.is_starter(), Instant::now()));
                streams.widening.was_starved |= it.reader.is_starved(&streams.output);
                next_parts(&mut it.reader, &streams.output)
            });
            it.ready = timeout(options.heartbeat(), frames).await.unwrap_or_else(|_| {
                let mut bytes = Vec::new();
                Frame::<Bytes>::Heartbeat.encode(&mut bytes);
                [bytes.into()].into()
            });
            if it.reader.is_done() {
                it.runner.table().review(&it.command.id, it.starter.is_some());
            }
        }
        Some((it.ready.pop_front()?, it))
    });
    Ok(streamed(frame::CONTENT_TYPE, parts))
}

pub async fn input(
    command: &Command,
    options: Options,
    body: Body,
) -> Result<StdinState, ErrorBody> {
    let offset = options
        .offset
        .ok_or_else(|| ErrorBody::invalid("the query needs the offset of the body's first byte"))?;
    let mut upload = Upload::new(body, MAX_BODY_BYTES)?;
    if options.early {
        command.update(|Streams { widening, stdin, .. }| widening.input_overlaps(stdin));
    } else {
        command.streams().stdin.write(offset, &[])?;
    }
    let mut next = offset;
    while let Some(bytes) = upload.next().await? {
        // What there is no room for is dropped, and the reply says so.
        command.update(|streams| streams.stdin.write_early(next, &bytes));
        next = next.saturating_add(bytes.len() as u64);
    }
    if options.end {
        command.update(|streams| streams.stdin.end(next));
    }
    // Cloudflare lets an object wait for only six replies at once, and a cancel must get through.
    if !options.early {
        let roomy = command.until(|streams| streams.stdin.is_ready().then_some(()));
        let _ = timeout(options.heartbeat(), roomy).await;
    }
    Ok(command.streams().stdin.state())
}
