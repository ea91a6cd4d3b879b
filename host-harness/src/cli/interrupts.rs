//! The signals that ask us to stop, caught so that we can clean up first.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupts {
    hangup: Signal,
    interrupt: Signal,
    terminate: Signal,
    first: Option<u8>,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            first: None,
        })
    }

    /// Waits for one, and gives the exit status that the first of them calls for.
    pub async fn next(&mut self) -> u8 {
        let kind = tokio::select! {
            _ = self.hangup.recv() => SignalKind::hangup(),
            _ = self.interrupt.recv() => SignalKind::interrupt(),
            _ = self.terminate.recv() => SignalKind::terminate(),
        };
        *self.first.get_or_insert(128 + kind.as_raw_value() as u8)
    }

    /// The exit status, if there has been one.
    pub fn status(&self) -> Option<u8> {
        self.first
    }

    /// For steps that end at the first signal. Whoever catches the signals exits by [`status`](Self::status).
    pub fn failure() -> anyhow::Error {
        anyhow::anyhow!("interrupted")
    }

    pub fn fail_if_any(&self) -> anyhow::Result<()> {
        self.first.map_or(Ok(()), |_| Err(Self::failure()))
    }

    pub async fn or_fail<T>(&mut self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        self.unless(work).await.ok_or_else(Self::failure)
    }

    /// Awaits `work`; none if a signal came first.
    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            value = work => Some(value),
            _ = self.next() => None,
        }
    }
}
