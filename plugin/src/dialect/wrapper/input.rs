//! A command's stdin, sent in numbered batches so that a repeated one does no harm.

use std::time::Duration;

use futures_lite::FutureExt;

use super::execution::Execution;
use super::reply::Line;
use super::request::Request;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::platform::{Console, Input};

/// The host's largest stdin fits in one, and its base64 is far below a Worker's limits.
const BATCH_BYTES: usize = 6 << 20;
/// A request costs far more than this wait for more input, or for its end.
const GATHERING: Duration = Duration::from_millis(25);
/// The most stdin that waits in the sandbox for a command that is slow to read it.
const BACKLOG_BYTES: u64 = 16 << 20;
const BACKLOG_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Batch {
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

impl Batch {
    pub async fn gather(call: &Call<'_>, console: &dyn Console) -> Result<Self> {
        let mut batch = Self::default();
        let until = call.platform.now() + GATHERING;
        while !batch.is_last && batch.bytes.len() < BATCH_BYTES {
            match console.read(BATCH_BYTES - batch.bytes.len()) {
                Input::Data(bytes) => batch.bytes.extend_from_slice(&bytes),
                Input::End => batch.is_last = true,
                Input::Idle => match until.checked_sub(call.platform.now()) {
                    Some(left) if !left.is_zero() => {
                        console.readable().or(call.platform.sleep(left)).await;
                    }
                    _ => break,
                },
                Input::Broken => return Err(Error::stdin_failed()),
            }
        }
        Ok(batch)
    }
}

impl Execution<'_> {
    /// Sends what follows `first`, and returns once the command takes no more.
    pub(super) async fn feed(&self, first: &Batch) -> Result<()> {
        let call = self.sandbox.call;
        let over = || self.over.until(|over| over);
        let mut number = 0;
        let mut is_last = first.is_last;
        let mut waiting = 0;
        while !is_last {
            let ready = async {
                self.started.until(|started| started).await;
                match waiting > BACKLOG_BYTES {
                    true => call.platform.sleep(BACKLOG_PAUSE).await,
                    false => self.console.readable().await,
                }
            };
            async { _ = over().await }.or(ready).await;
            if self.over.get() {
                break;
            }
            // An empty repeat of the last batch asks where things stand.
            let mut batch = Batch::default();
            if waiting <= BACKLOG_BYTES {
                batch = Batch::gather(call, self.console).await?;
                number += 1;
            }
            is_last = batch.is_last;
            let request = self.sandbox.request("feed").with("number", number).flag("last", is_last);
            let request = Request { input: Some(&batch.bytes), is_secret: true, ..request };
            match self.sandbox.ask(&request).await {
                Ok(Line::Closed) => break,
                Ok(Line::Waiting(bytes)) => waiting = bytes,
                Ok(_) => {}
                Err(_) if self.over.get() => break,
                Err(failure) => return Err(self.explain(failure)),
            }
        }
        Ok(())
    }
}
