//! Everything that the worker writes: whole lines, in order, and no faster than the host reads.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bridge_runner::lock;
use bridge_runner::log_budget::{Allowance, LogBudget};
use host_sandbox::{Observer, Severity, word};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::rpc::{Failure, Invocation, Reply};
use crate::stdio::Writer;

const QUEUED_LINES: usize = 64;
/// The most of a message that is logged.
const LOG_CHARS: usize = 2_000;
/// The line that is stored once the budget is spent.
const SPENT: &str =
    "too many warnings: for up to a minute, further ones go only to the server's own log";

#[derive(Clone)]
pub struct Outbox {
    items: mpsc::Sender<Item>,
    warnings: Arc<Mutex<LogBudget>>,
    /// Notes have a budget of their own, so that they can't crowd out a warning.
    notes: Arc<Mutex<LogBudget>>,
    stores_notes: bool,
}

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
        let (warnings, notes) = Default::default();
        (Self { items: sender, warnings, notes, stores_notes: false }, task)
    }

    /// The same outbox, but the host is asked to store its notes as well as its warnings.
    pub fn storing_notes(&self) -> Self {
        Self { stores_notes: true, ..self.clone() }
    }

    pub async fn reply(&self, id: &Value, reply: Reply) {
        let line = line(&Response {
            jsonrpc: "2.0",
            id,
            result: reply.as_deref().ok(),
            error: reply.as_ref().err(),
        });
        drop(reply);
        _ = self.items.send(line).await;
    }

    pub async fn notify(&self, method: &str, params: impl Serialize, invocation: &Invocation) {
        let line = line(&Notification { jsonrpc: "2.0", method, params, invocation });
        _ = self.items.send(line).await;
    }

    /// Waits until all that has been queued is written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        _ = self.items.send(Item::Flush(done)).await;
        _ = written.await;
    }
}

fn line(message: &impl Serialize) -> Item {
    let mut line = serde_json::to_string(message).expect("messages are plain data");
    // The host ends a line at these too. JSON has them only inside strings.
    for (separator, escape) in [('\u{2028}', r"\u2028"), ('\u{2029}', r"\u2029")] {
        if line.contains(separator) {
            line = line.replace(separator, escape);
        }
    }
    line.push('\n');
    Item::Line(line.into_bytes())
}

/// The host stores a `log` request, and passes a `log` notification only to the server's own log.
/// Either is dropped when the host has stopped reading, rather than hold up a call.
impl Observer for Outbox {
    fn log(&self, severity: Severity, message: &str) {
        static REQUESTS: AtomicU64 = AtomicU64::new(0);
        let level = if severity == Severity::Warning { "warn".into() } else { word(severity) };
        let send = |message: &str, is_stored: bool| {
            let params = json!({ "level": level, "message": format!("{message:.LOG_CHARS$}") });
            let mut log = json!({ "jsonrpc": "2.0", "method": "log", "params": params });
            if is_stored {
                log["id"] = format!("log-{}", REQUESTS.fetch_add(1, Ordering::Relaxed)).into();
            }
            _ = self.items.try_send(line(&log));
        };
        let ask = |budget: &Mutex<LogBudget>| lock(budget).ask(Instant::now());
        let allowance = match severity {
            Severity::Info if self.stores_notes => ask(&self.notes),
            Severity::Info => Allowance::Refused,
            _ => ask(&self.warnings),
        };
        if allowance == Allowance::FirstRefusal && severity != Severity::Info {
            send(SPENT, true);
        }
        send(message, allowance == Allowance::Granted);
    }
}
