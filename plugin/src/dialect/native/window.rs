//! How much input may be on its way: enough to fill a long link, and no more than a slow one
//! carries before a request is given up.

use std::time::Duration;

use bridge_wire::command::WIDE_BUFFER_BYTES;

const USUAL_BYTES: usize = 4 << 20;
const LEAST_BYTES: usize = 8 << 10;
/// Half of the most that a bridge takes in one request.
const REQUEST_BYTES: usize = 4 << 20;
/// Into how many requests a window is cut, so that the link stays busy while one is answered.
const REQUESTS: usize = 4;

pub struct Window {
    bytes: usize,
    /// The time of the quickest request, which is about the link's round trip.
    quickest: Duration,
}

impl Window {
    pub fn new() -> Self {
        Self { bytes: USUAL_BYTES, quickest: Duration::MAX }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// After a failure requests go one at a time, since the next failure would cost all of them.
    pub fn request_bytes(&self) -> usize {
        let requests = if self.bytes >= USUAL_BYTES { REQUESTS } else { 1 };
        (self.bytes / requests).min(REQUEST_BYTES)
    }

    /// A request of `length` bytes was answered after `time`.
    pub fn answered(&mut self, length: usize, time: Duration) {
        self.quickest = self.quickest.min(time);
        // One that took much longer than a round trip was queued, so the link is full already.
        let has_spare = time < self.quickest * 2;
        self.bytes = match self.bytes {
            ..USUAL_BYTES if length > 0 => (self.bytes * 2).min(USUAL_BYTES),
            _ if has_spare && length >= USUAL_BYTES / REQUESTS => self.bytes + REQUESTS * length,
            _ => self.bytes,
        }
        .min(WIDE_BUFFER_BYTES);
    }

    /// A request failed while `unconfirmed` bytes were on their way.
    pub fn failed(&mut self, unconfirmed: usize) {
        if unconfirmed > 0 {
            self.bytes = (unconfirmed.min(USUAL_BYTES) / 2).max(LEAST_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window after it has been filled ten times, on a link of this delay and speed.
    fn settled(round_trip_ms: u64, bytes_a_ms: usize) -> usize {
        let mut window = Window::new();
        let time = |bytes| Duration::from_millis(round_trip_ms + (bytes / bytes_a_ms) as u64);
        window.answered(256 << 10, time(256 << 10));
        for _ in 0..10 * REQUESTS {
            window.answered(window.request_bytes(), time(window.bytes()));
        }
        window.bytes()
    }

    #[test]
    fn only_a_link_that_is_both_long_and_fast_gets_a_wide_window() {
        assert_eq!(settled(100, 500_000), WIDE_BUFFER_BYTES);
        assert_eq!(settled(100, 1_000), USUAL_BYTES);
        assert_eq!(settled(1, 500_000), USUAL_BYTES);
    }

    #[test]
    fn a_link_on_which_every_other_request_fails_still_carries_large_ones() {
        let mut window = Window::new();
        for _ in 0..20 {
            window.failed(window.bytes());
            window.answered(window.request_bytes(), Duration::from_secs(1));
        }
        assert_eq!(window.bytes(), USUAL_BYTES);
    }

    #[test]
    fn failures_narrow_the_window_and_answers_bring_it_back() {
        let mut window = Window::new();
        (0..20).for_each(|_| window.failed(window.bytes()));
        assert_eq!(window.bytes(), LEAST_BYTES);
        (0..9).for_each(|_| window.answered(window.bytes(), Duration::from_secs(1)));
        assert_eq!(window.bytes(), USUAL_BYTES);
    }
}
