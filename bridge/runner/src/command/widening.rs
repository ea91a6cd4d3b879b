//! Wide buffers, which keep a long and fast link full. Few commands have them at a time, so that a
//! sandbox's memory stays its own.

use bridge_wire::command::{Start, WIDE_BUFFER_BYTES};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::output::OutputLog;
use crate::setup::Setup;
use crate::stdin::{STDIN_BYTES, StdinBuffer};

static WIDE_BUFFERS: Semaphore = Semaphore::const_new(2);
/// A sandbox with a lower limit on its memory has none.
const LEAST_MEMORY_BYTES: u64 = 512 << 20;

/// The wide buffers of one command.
#[derive(Default)]
pub struct Widening {
    is_allowed: bool,
    /// Whether its starter has had to wait for an acknowledgement of its own.
    pub was_starved: bool,
    output: Option<SemaphorePermit<'static>>,
    input: Option<SemaphorePermit<'static>>,
}

impl Widening {
    pub fn new(start: &Start) -> Self {
        // Connections share their memory by a rule of their own.
        let is_allowed = !start.is_connection()
            && Setup::get().memory_bytes.is_none_or(|bytes| bytes >= LEAST_MEMORY_BYTES);
        Self { is_allowed, ..Self::default() }
    }

    /// For an acknowledgement, which shows that the starter is reading.
    pub fn output_was_taken(&mut self, log: &mut OutputLog) {
        if self.is_allowed && self.was_starved && claim(&mut self.output) {
            log.widen(WIDE_BUFFER_BYTES);
        }
    }

    /// For a request that overlaps another. A command that is slow to read needs no more room.
    pub fn input_overlaps(&mut self, buffer: &mut StdinBuffer) {
        let keeps_up =
            buffer.waiting_bytes() == 0 && buffer.state().received >= STDIN_BYTES as u64 / 2;
        if self.is_allowed && keeps_up && claim(&mut self.input) {
            buffer.resize(WIDE_BUFFER_BYTES);
        }
    }

    /// Leaves its buffers to other commands.
    pub fn end(&mut self) {
        *self = Self::default();
    }
}

/// Whether the permit has been taken just now.
fn claim(permit: &mut Option<SemaphorePermit<'static>>) -> bool {
    permit.is_none() && {
        *permit = WIDE_BUFFERS.try_acquire().ok();
        permit.is_some()
    }
}
