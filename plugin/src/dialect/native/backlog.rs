//! Input that has been read from the console, and that the runner has not confirmed.

use std::collections::VecDeque;
use std::rc::Rc;

use bridge_wire::command::Start;

use crate::error::{Error, Result};
use crate::platform::{Console, Input};

/// A start must arrive whole, so it carries less than it may.
const START_BYTES: usize = 64 << 10;

/// The body of one request.
#[derive(Clone)]
pub struct Piece {
    pub offset: u64,
    pub bytes: Rc<Vec<u8>>,
}

impl Piece {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

#[derive(Default)]
pub struct Backlog {
    /// How much the runner has.
    confirmed: u64,
    sent: VecDeque<Piece>,
    /// The offset of the first unsent byte.
    next: u64,
    unsent: VecDeque<Vec<u8>>,
    unsent_bytes: usize,
    /// Whether the console's stdin ends after `unsent`.
    ended: bool,
}

impl Backlog {
    /// Moves the stdin that is already waiting into `start`.
    pub fn for_start(console: &dyn Console, start: &mut Start) -> Result<Self> {
        let mut backlog = Self::default();
        backlog.fill(console, START_BYTES)?;
        start.stdin = backlog.take(backlog.unsent_bytes);
        start.stdin_open = !backlog.ended;
        Ok(Self { confirmed: backlog.next, ..backlog })
    }

    pub fn confirmed(&self) -> u64 {
        self.confirmed
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Reads what is waiting, until `most` bytes are unsent.
    pub fn fill(&mut self, console: &dyn Console, most: usize) -> Result<()> {
        while !self.ended && self.unsent_bytes < most {
            match console.read(most - self.unsent_bytes) {
                Input::Data(bytes) => {
                    self.unsent_bytes += bytes.len();
                    self.unsent.push_back(bytes);
                }
                Input::Idle => break,
                Input::End => self.ended = true,
                Input::Broken => return Err(Error::stdin_failed()),
            }
        }
        Ok(())
    }

    /// Counts the next `length` unsent bytes as sent.
    pub fn send(&mut self, length: usize) -> Piece {
        let piece = Piece { offset: self.next, bytes: self.take(length).into() };
        self.sent.extend((length > 0).then(|| piece.clone()));
        piece
    }

    /// Drops what the runner has. False if it claims bytes that were never read here.
    pub fn confirm(&mut self, received: u64) -> bool {
        if received > self.next + self.unsent_bytes as u64 {
            return false;
        }
        self.confirmed = self.confirmed.max(received);
        while self.sent.pop_front_if(|piece| piece.end() <= received).is_some() {}
        self.skip_confirmed();
        true
    }

    /// Counts all that is not confirmed as unsent again.
    pub fn rewind(&mut self) {
        while let Some(Piece { offset, bytes }) = self.sent.pop_back() {
            self.next = offset;
            self.unsent_bytes += bytes.len();
            self.unsent.push_front(Rc::unwrap_or_clone(bytes));
        }
        self.skip_confirmed();
    }

    /// A request that was given up may have arrived after all.
    fn skip_confirmed(&mut self) {
        self.take(self.confirmed.saturating_sub(self.next) as usize);
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut taken = Vec::with_capacity(length);
        while taken.len() < length
            && let Some(mut bytes) = self.unsent.pop_front()
        {
            let wanted = bytes.len().min(length - taken.len());
            taken.extend_from_slice(&bytes[..wanted]);
            if wanted < bytes.len() {
                bytes.drain(..wanted);
                self.unsent.push_front(bytes);
            }
        }
        self.next += length as u64;
        self.unsent_bytes -= length;
        taken
    }
}
