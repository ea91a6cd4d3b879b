//! How many connections to ports a sandbox may have, and the memory that they share. A few busy
//! ones get wide buffers, and hundreds get narrow ones.

use std::sync::{Arc, Mutex};

use bridge_wire::error::{ErrorBody, ErrorCode};

use super::state::Streams;
use crate::lock::lock;

const MOST_CONNECTIONS: usize = 256;
/// Once the connections hold this much between them, none gets more than its least.
const SHARED_BYTES: usize = 16 << 20;
/// The least and the most that one connection may hold in each direction.
const LEAST_BYTES: usize = 64 << 10;
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Totals {
    open: usize,
    held_bytes: usize,
}

#[derive(Default)]
pub struct Connections(Arc<Mutex<Totals>>);

impl Connections {
    pub fn admit(&self) -> Result<Share, ErrorBody> {
        let mut totals = lock(&self.0);
        if totals.open >= MOST_CONNECTIONS {
            let message = format!("the sandbox has {MOST_CONNECTIONS} connections open, its limit");
            return Err(ErrorBody::new(ErrorCode::TooManyCommands, message)
                .with_hint("close some of them first"));
        }
        totals.open += 1;
        Ok(Share { totals: self.0.clone(), held_bytes: 0 })
    }
}

/// One connection's place, until it is dropped.
pub struct Share {
    totals: Arc<Mutex<Totals>>,
    held_bytes: usize,
}

impl Share {
    /// Counts what the connection holds now, and lets it hold as much more as is free.
    pub(super) fn resize(&mut self, streams: &mut Streams) {
        let output = streams.output.weight();
        let input = streams.stdin.weight();
        let mut totals = lock(&self.totals);
        totals.held_bytes = totals.held_bytes - self.held_bytes + output + input;
        self.held_bytes = output + input;
        let free = SHARED_BYTES.saturating_sub(totals.held_bytes);
        streams.output.resize((output + free).clamp(LEAST_BYTES, MOST_BYTES));
        streams.stdin.resize((input + free).clamp(LEAST_BYTES, MOST_BYTES));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut totals = lock(&self.totals);
        totals.open -= 1;
        totals.held_bytes -= self.held_bytes;
    }
}
