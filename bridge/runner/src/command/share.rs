//! How many connections to ports a sandbox may have, and the memory that they share. A few busy
//! ones get wide buffers, and hundreds get narrow ones.

use std::sync::{Arc, Mutex};

use bridge_wire::command::Control;
use bridge_wire::error::{ErrorBody, ErrorCode};

use super::state::{Command, Streams};
use crate::lock::lock;

const MOST_CONNECTIONS: usize = 256;
/// Once the connections hold this much between them, none gets more than its least.
const SHARED_BYTES: usize = 16 << 20;
/// The least and the most that one connection may hold in each direction.
const LEAST_BYTES: usize = 64 << 10;
const MOST_BYTES: usize = 8 << 20;

/// The connections that count against the limit.
static PLACES: Mutex<Vec<Arc<Command>>> = Mutex::new(Vec::new());
/// What all connections hold between them.
static TOTAL_BYTES: Mutex<usize> = Mutex::new(0);

/// One connection's place, until it is dropped or another takes it.
pub struct Share {
    command: Arc<Command>,
    held_bytes: usize,
}

impl Share {
    /// At the limit, it ends the connection whose client has been away longest, and takes its place.
    /// That client may only have lost its link, but it may as well have been killed.
    pub fn admit(command: &Arc<Command>) -> Result<Self, ErrorBody> {
        let mut places = lock(&PLACES);
        if places.len() >= MOST_CONNECTIONS {
            let away = places
                .iter()
                .enumerate()
                .filter_map(|(index, other)| Some((other.streams().starter.away_since()?, index)));
            let (_, index) = away.min().ok_or_else(|| {
                let message =
                    format!("the sandbox has {MOST_CONNECTIONS} connections open, its limit");
                ErrorBody::new(ErrorCode::TooManyCommands, message)
                    .with_hint("close some of them first")
            })?;
            places.swap_remove(index).inbox.send(Control::Cancel);
        }
        places.push(command.clone());
        Ok(Self { command: command.clone(), held_bytes: 0 })
    }

    /// Counts what the connection holds now, and lets it hold as much more as is free.
    pub(super) fn resize(&mut self, streams: &mut Streams) {
        let output = streams.output.weight();
        let input = streams.stdin.weight();
        let mut total = lock(&TOTAL_BYTES);
        *total = *total - self.held_bytes + output + input;
        self.held_bytes = output + input;
        let free = SHARED_BYTES.saturating_sub(*total);
        streams.output.resize((output + free).clamp(LEAST_BYTES, MOST_BYTES));
        streams.stdin.resize((input + free).clamp(LEAST_BYTES, MOST_BYTES));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *lock(&TOTAL_BYTES) -= self.held_bytes;
        lock(&PLACES).retain(|other| !Arc::ptr_eq(other, &self.command));
    }
}
