//! A command's input, taken by offset so that a repeat adds nothing. No I/O.

use std::collections::VecDeque;

use bridge_wire::command::{INLINE_STDIN_BYTES, StdinState};

/// How much input may wait for a command to read it.
pub const STDIN_BYTES: usize = 8 << 20;

/// Input that was sent from beyond the bytes received so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub received: u64,
}

/// The input that has arrived and that the command has yet to be given.
#[derive(Clone, Debug)]
pub struct StdinBuffer {
    waiting: VecDeque<u8>,
    capacity: usize,
    received: u64,
    closed: bool,
}

impl StdinBuffer {
    /// Begins with the bytes that came with the start, which are all that there is unless `open`.
    pub fn new(first: Vec<u8>, open: bool) -> Self {
        Self::with_capacity(STDIN_BYTES, first, open)
    }

    pub fn with_capacity(capacity: usize, first: Vec<u8>, open: bool) -> Self {
        Self { received: first.len() as u64, waiting: first.into(), capacity, closed: !open }
    }

    /// Changes how much may wait. What is waiting stays, and an empty buffer gives its memory back.
    pub fn resize(&mut self, capacity: usize) {
        self.capacity = capacity;
        if self.waiting.is_empty() {
            self.waiting = VecDeque::new();
        }
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting.len()
    }

    pub fn state(&self) -> StdinState {
        let room = if self.closed { 0 } else { self.capacity.saturating_sub(self.waiting.len()) };
        StdinState { received: self.received, room: room as u64, closed: self.closed }
    }

    /// Whether a sender need wait no longer: there is room worth a request, or input has closed.
    pub fn is_ready(&self) -> bool {
        self.closed || self.state().room >= INLINE_STDIN_BYTES.min(self.capacity) as u64
    }

    /// Takes what is new in `bytes`, which begin at `offset`, as far as there is room.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Gap> {
        if self.closed {
            return Ok(());
        }
        let known = self.received.checked_sub(offset).ok_or(Gap { received: self.received })?;
        let new = &bytes[known.min(bytes.len() as u64) as usize..];
        let taken = &new[..new.len().min(self.state().room as usize)];
        self.waiting.extend(taken);
        self.received += taken.len() as u64;
        Ok(())
    }

    /// Ends the input, if its `length` bytes have all been taken.
    pub fn end(&mut self, length: u64) {
        self.closed |= self.received >= length;
    }

    /// The next bytes for the command; empty only when none wait.
    pub fn pending(&self) -> &[u8] {
        self.waiting.as_slices().0
    }

    /// The command has been given `count` of the [`pending`](Self::pending) bytes.
    pub fn consume(&mut self, count: usize) {
        self.waiting.drain(..count);
    }

    /// Whether the command has been given all that it will get.
    pub fn is_spent(&self) -> bool {
        self.closed && self.waiting.is_empty()
    }

    /// Nothing reads the input any more.
    pub fn abandon(&mut self) {
        (self.closed, self.waiting) = (true, VecDeque::new());
    }
}
