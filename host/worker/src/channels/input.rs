//! What the host has written to a channel and the command has not taken yet.
//!
//! The host doesn't wait for one write before the next, and gives a channel up when 256 writes or
//! 384 KiB are unanswered. So writes are answered at once while little is waiting, which carries a
//! channel over a reconnect, and after that only as the command takes them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use host_sandbox::{Error, ErrorKind};
use tokio::sync::{mpsc, oneshot};

const ANSWERED_AT_ONCE_BYTES: usize = 8 << 20;
const MOST_BYTES: usize = 64 << 20;

/// Dropping the second part answers the write.
type Write = (Bytes, Option<oneshot::Sender<()>>);

pub struct Writer {
    /// None once a write was refused, since a later one would leave a hole.
    writes: Option<mpsc::UnboundedSender<Write>>,
    waiting: Arc<AtomicUsize>,
}

pub struct Feeder {
    writes: mpsc::UnboundedReceiver<Write>,
    waiting: Arc<AtomicUsize>,
}

pub fn queue() -> (Writer, Feeder) {
    let (sender, writes) = mpsc::unbounded_channel();
    let waiting = Arc::<AtomicUsize>::default();
    (Writer { writes: Some(sender), waiting: waiting.clone() }, Feeder { writes, waiting })
}

impl Writer {
    /// Queues the bytes. The future is ready when the write should be answered.
    pub fn write(&mut self, bytes: Bytes) -> Result<impl Future<Output = ()> + use<>, Error> {
        let waiting = self.waiting.fetch_add(bytes.len(), Ordering::Relaxed) + bytes.len();
        self.writes.take_if(|_| waiting > MOST_BYTES);
        let writes = self.writes.as_ref().ok_or_else(|| {
            let message = format!(
                "the channel was stopped: its command left {} MiB of input unread",
                MOST_BYTES >> 20
            );
            Error::new(ErrorKind::AtCapacity, "channel_overrun", message)
        })?;
        let (answer, answered) = oneshot::channel();
        // As on a pipe, input for a command that has ended goes nowhere.
        if writes.send((bytes, (waiting > ANSWERED_AT_ONCE_BYTES).then_some(answer))).is_err() {
            self.waiting.store(0, Ordering::Relaxed);
        }
        Ok(async move { _ = answered.await })
    }
}

impl Feeder {
    /// Passes writes on, in order, until the command takes no more or there can be no more.
    pub async fn feed(mut self, stdin: &mpsc::Sender<io::Result<Bytes>>) {
        while let Some((bytes, _answer)) = self.writes.recv().await {
            let length = bytes.len();
            if stdin.send(Ok(bytes)).await.is_err() {
                return;
            }
            self.waiting.fetch_sub(length, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    static MIB: [u8; 1 << 20] = [0; 1 << 20];

    #[tokio::test]
    async fn a_write_behind_a_backlog_is_answered_only_when_the_command_takes_it() {
        let (mut writer, feeder) = queue();
        for _ in 0..ANSWERED_AT_ONCE_BYTES >> 20 {
            assert!(writer.write(Bytes::from_static(&MIB)).unwrap().now_or_never().is_some());
        }
        let mut last = writer.write("last".into()).unwrap().boxed();
        let (stdin, mut taken) = mpsc::channel(1);
        let mut feeding = feeder.feed(&stdin).boxed();
        for _ in 0..ANSWERED_AT_ONCE_BYTES >> 20 {
            assert!(
                (&mut feeding).now_or_never().is_none() && (&mut last).now_or_never().is_none()
            );
            assert_eq!(taken.try_recv().unwrap().unwrap().len(), MIB.len());
        }
        assert!((&mut feeding).now_or_never().is_none() && last.now_or_never().is_some());
        assert_eq!(taken.try_recv().unwrap().unwrap(), "last");
    }

    #[test]
    fn after_a_refused_write_no_later_one_is_taken() {
        let (mut writer, _feeder) = queue();
        let taken = (0..100).take_while(|_| writer.write(Bytes::from_static(&MIB)).is_ok()).count();
        assert_eq!(taken, MOST_BYTES >> 20);
        writer.waiting.store(0, Ordering::Relaxed);
        assert!(writer.write("more".into()).is_err());
    }
}
