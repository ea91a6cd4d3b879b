//! The client that started a command. It is owed every byte of output, so while it is there nobody
//! else may trim the output or detach the command. Time is an argument.

use std::time::{Duration, Instant};

/// How long a starter with no open stream is taken to be reconnecting.
pub const RECONNECT_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Starter {
    open_streams: usize,
    last_closed: Option<Instant>,
}

impl Starter {
    pub fn opened_stream(&mut self) {
        self.open_streams += 1;
    }

    pub fn closed_stream(&mut self, now: Instant) {
        self.open_streams -= 1;
        self.last_closed = Some(now);
    }

    pub fn is_there(&self, now: Instant) -> bool {
        self.was_there_within(RECONNECT_WITHIN, now)
    }

    pub fn was_there_within(&self, span: Duration, now: Instant) -> bool {
        self.open_streams > 0 || self.last_closed.is_some_and(|at| now - at < span)
    }

    /// When its last stream closed, if it has none open now.
    pub fn away_since(&self) -> Option<Instant> {
        self.last_closed.filter(|_| self.open_streams == 0)
    }

    /// Whether the sender of a request may make the runner drop output.
    pub fn allows(&self, is_starter: bool, now: Instant) -> bool {
        is_starter || !self.is_there(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_client_may_trim_only_once_the_starter_has_stayed_away() {
        let mut starter = Starter::default();
        let now = Instant::now();
        starter.opened_stream();
        assert!(!starter.allows(false, now + RECONNECT_WITHIN * 100));
        starter.closed_stream(now);
        assert!(!starter.allows(false, now + RECONNECT_WITHIN / 2));
        assert!(starter.allows(false, now + RECONNECT_WITHIN));
        starter.opened_stream();
        assert!(!starter.allows(false, now + RECONNECT_WITHIN));
    }
}
