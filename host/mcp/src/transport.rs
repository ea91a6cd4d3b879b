//! Messages as lines on stdio. The SDK's own transport is silent about lines that it can't read.

use std::io;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Stdin, Stdout};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::line::{Line, Reading};

const READ_BYTES: usize = 64 << 10;

/// The SDK drops a `receive` whenever it has something else to do, so all progress is kept here.
pub struct Stdio {
    input: BufReader<Stdin>,
    output: Arc<Mutex<Stdout>>,
    line: Line,
    /// A refusal that is on its way. No more is read until it has gone.
    refusing: Option<JoinHandle<io::Result<()>>>,
    gone: CancellationToken,
}

impl Stdio {
    /// `gone` is cancelled at the end of the input.
    pub fn new(gone: CancellationToken) -> Self {
        Self {
            input: BufReader::with_capacity(READ_BYTES, tokio::io::stdin()),
            output: Arc::new(Mutex::new(tokio::io::stdout())),
            line: Line::default(),
            refusing: None,
            gone,
        }
    }

    /// In a task, so that a line is whole even if nobody waits for it.
    fn write(&self, message: &impl Serialize) -> JoinHandle<io::Result<()>> {
        let output = self.output.clone();
        let line = serde_json::to_string(message);
        tokio::spawn(async move {
            let line = line? + "\n";
            let mut output = output.lock().await;
            output.write_all(line.as_bytes()).await?;
            output.flush().await
        })
    }

    async fn next_line(&mut self) -> Option<Line> {
        loop {
            let bytes = self.input.fill_buf().await.ok().filter(|bytes| !bytes.is_empty())?;
            let end = bytes.iter().position(|&byte| byte == b'\n');
            let taken = end.unwrap_or(bytes.len());
            self.line.push(&bytes[..taken]);
            self.input.consume(taken + usize::from(end.is_some()));
            if end.is_some() {
                return Some(std::mem::take(&mut self.line));
            }
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writing = self.write(&message);
        async move { writing.await? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusing) = &mut self.refusing {
                _ = refusing.await;
                self.refusing = None;
            }
            let Some(line) = self.next_line().await else {
                self.gone.cancel();
                return None;
            };
            match line.read() {
                Reading::Message(message) => return Some(*message),
                Reading::Refused(reply) => self.refusing = Some(self.write(&reply)),
                Reading::Nothing => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
