//! One channel's life: start its command, answer the open, pass output on, and report the exit.
//!
//! The host kills a worker that speaks of a channel that it never saw open. So nothing is said
//! before the open has been answered, after it has failed, or after a close.

use std::io;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use host_sandbox::{
    Command, Console, Control, Environment, Error, Event, Lease, Observer, Peer, Result, Severity,
    Status, Stream, Utf8Decoder,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::input::{self, Feeder, Writer};
use crate::outbox::Outbox;
use crate::rpc::{Invocation, ok};

/// Well inside the host's 30 s for an open, and its 10 s for a close.
const OPEN_LIMIT: Duration = Duration::from_secs(20);
const CLOSE_LIMIT: Duration = Duration::from_secs(4);
/// Half of what the host takes in one notification.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Bytes, as base64.
    Duplex,
    /// Text, on a terminal.
    Login,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ids {
    pub host_route_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_session_id: Option<String>,
}

/// The host's hold on a channel. Dropping it ends the command, and silences the relay.
pub struct Handle {
    input: Writer,
    controls: mpsc::UnboundedSender<Control>,
    /// Never sent on: each end learns that the other is gone.
    relay: oneshot::Receiver<()>,
    _open: oneshot::Receiver<()>,
}

pub struct Relay {
    notifier: Notifier,
    console: Console,
    peer: Peer,
    stdin: mpsc::Sender<io::Result<Bytes>>,
    feeder: Feeder,
    _running: oneshot::Sender<()>,
}

/// What tells the host about one channel.
struct Notifier {
    kind: Kind,
    ids: Ids,
    outbox: Outbox,
    handle: oneshot::Sender<()>,
    decoder: Utf8Decoder,
}

impl Handle {
    /// The future is ready when the write should be answered.
    pub fn write(&mut self, bytes: Bytes) -> Result<impl Future<Output = ()> + use<>> {
        self.input.write(bytes).inspect_err(|_| self.stop())
    }

    pub fn stop(&mut self) {
        _ = self.controls.send(Control::Cancel);
    }

    /// The future waits a little for the command to end. If it hasn't, the relay keeps trying.
    pub fn close(mut self) -> impl Future<Output = ()> {
        let ended = std::mem::replace(&mut self.relay, oneshot::channel().1);
        async move { _ = timeout(CLOSE_LIMIT, ended).await }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Relay {
    pub fn new(kind: Kind, ids: Ids, outbox: Outbox) -> (Self, Handle) {
        let (console, peer, stdin) = Console::streaming();
        let (input, feeder) = input::queue();
        let (_running, relay) = oneshot::channel();
        let (handle, _open) = oneshot::channel();
        let notifier = Notifier { kind, ids, outbox, handle, decoder: Utf8Decoder::default() };
        let handle = Handle { input, controls: peer.controls.clone(), relay, _open };
        (Self { notifier, console, peer, stdin, feeder, _running }, handle)
    }

    /// `open` is the id of the request to answer.
    pub async fn run(self, open: Value, environment: Environment, lease: Lease, command: Command) {
        let Self { mut notifier, console, peer, stdin, feeder, _running } = self;
        let (finished, outcome) = oneshot::channel();
        let execute =
            async { _ = finished.send(environment.execute(&lease, &command, console).await) };
        tokio::select! {
            _ = async { tokio::join!(execute, notifier.report(&open, peer, outcome)) } => {}
            // Stdin stays open even so: its end would tell the command that it had all of its input.
            () = async { feeder.feed(&stdin).await; std::future::pending().await } => {}
        }
    }
}

impl Notifier {
    async fn report(
        &mut self,
        open: &Value,
        mut peer: Peer,
        outcome: oneshot::Receiver<Result<Status>>,
    ) {
        let outcome = async { outcome.await.unwrap_or(Ok(Status::Detached)) };
        let mut event = match timeout(OPEN_LIMIT, peer.events.recv()).await {
            Ok(Some(event)) => Some(event),
            Ok(None) => {
                let error = outcome
                    .await
                    .err()
                    .unwrap_or_else(|| failed("the command ended before it had started"));
                return self.outbox.reply(open, Err(error.into())).await;
            }
            Err(_) => {
                _ = peer.controls.send(Control::Cancel);
                let late = format!("the bridge did not start the command within {OPEN_LIMIT:?}");
                return self.outbox.reply(open, Err(failed(&late).into())).await;
            }
        };
        self.outbox.reply(open, ok(&self.ids)).await;
        while let Some(next) = event {
            // A channel carries only stdout, and a terminal has nothing else.
            if let Event::Output(Stream::Stdout, bytes) = next {
                self.output(&bytes).await;
            }
            event = peer.events.recv().await;
        }
        self.exit(outcome.await).await;
    }

    async fn output(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(CHUNK_BYTES) {
            let mut chunk = String::new();
            match self.kind {
                Kind::Duplex => BASE64_STANDARD.encode_string(piece, &mut chunk),
                Kind::Login => self.decoder.push(piece, &mut chunk),
            }
            self.notify_chunk(chunk).await;
        }
    }

    async fn exit(&mut self, outcome: Result<Status>) {
        let mut chunk = String::new();
        self.decoder.finish(&mut chunk);
        self.notify_chunk(chunk).await;
        if let (Err(error), false) = (&outcome, self.handle.is_closed()) {
            self.outbox.log(Severity::Warning, &format!("a channel was lost: {error}"));
        }
        let exit_code = if let Ok(Status::Exited(code)) = outcome { Some(code) } else { None };
        let mut update = json!({ "exitCode": exit_code });
        if outcome.is_err() && self.kind == Kind::Duplex {
            update["transportClosed"] = true.into();
        }
        let method = if self.kind == Kind::Duplex { "duplexChannel.exit" } else { "loginPty.exit" };
        self.notify(method, update).await;
    }

    async fn notify_chunk(&self, chunk: String) {
        let method =
            if self.kind == Kind::Duplex { "duplexChannel.data" } else { "loginPty.output" };
        if !chunk.is_empty() {
            self.notify(method, Value::from_iter([("chunk", chunk)])).await;
        }
    }

    async fn notify(&self, method: &str, mut update: Value) {
        update["hostRouteId"] = json!(self.ids.host_route_id);
        update["workerSessionId"] = json!(self.ids.worker_session_id);
        if !self.handle.is_closed() {
            self.outbox.notify(method, update, &Invocation::default()).await;
        }
    }
}

fn failed(message: &str) -> Error {
    Error::other("open_failed", message)
}
