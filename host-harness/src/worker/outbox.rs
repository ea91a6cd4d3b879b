//! Everything that the worker writes: whole lines, in order, and no faster than the host reads.

use host_harness::{Observer, Severity};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::rpc::{Failure, Invocation, Reply};
use super::stdio::Writer;

const QUEUED_LINES: usize = 64;

#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Item>);

enum Item {
    Line(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

#[derive(Serialize)]
struct Response<'a> {
    jsonrpc: &'static str,
    id: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

#[derive(Serialize)]
struct Notification<'a, P> {
    jsonrpc: &'static str,
    method: &'a str,
    params: P,
    #[serde(flatten)]
    invocation: &'a Invocation,
}

impl Outbox {
    /// The task ends when stdout can't be written.
    pub fn start(stdout: Writer) -> (Self, JoinHandle<std::io::Result<()>>) {
        let (sender, mut items) = mpsc::channel(QUEUED_LINES);
        let task = tokio::spawn(async move {
            let mut stdout = BufWriter::with_capacity(64 << 10, stdout);
            while let Some(item) = items.recv().await {
                match item {
                    Item::Line(line) => stdout.write_all(&line).await?,
                    Item::Flush(done) => _ = stdout.flush().await.map(|()| done.send(()))?,
                }
                if items.is_empty() {
                    stdout.flush().await?;
                }
            }
            Ok(())
        });
        (Self(sender), task)
    }

    pub async fn reply(&self, id: &Value, reply: Reply) {
        let line = line(&Response {
            jsonrpc: "2.0",
            id,
            result: reply.as_deref().ok(),
            error: reply.as_ref().err(),
        });
        drop(reply);
        _ = self.0.send(line).await;
    }

    pub async fn notify(&self, method: &str, params: impl Serialize, invocation: &Invocation) {
        let line = line(&Notification { jsonrpc: "2.0", method, params, invocation });
        _ = self.0.send(line).await;
    }

    /// Waits until all that has been queued is written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        _ = self.0.send(Item::Flush(done)).await;
        _ = written.await;
    }
}

fn line(message: &impl Serialize) -> Item {
    let mut line = serde_json::to_vec(message).expect("messages are plain data");
    line.push(b'\n');
    Item::Line(line)
}

/// A log line is dropped when the host has stopped reading, rather than hold up a call.
impl Observer for Outbox {
    fn log(&self, severity: Severity, message: &str) {
        let level = if severity == Severity::Warning { "warn" } else { severity.as_str() };
        let params = json!({ "level": level, "message": message });
        _ = self.0.try_send(line(&Notification {
            jsonrpc: "2.0",
            method: "log",
            params,
            invocation: &Invocation::default(),
        }));
    }
}
