//! A command's input, taken by offset so that a repeat adds nothing. No I/O.

use std::collections::{BTreeMap, VecDeque};

use bridge_wire::command::{INLINE_STDIN_BYTES, StdinState};
use bridge_wire::error::ErrorBody;

/// How much input may wait for a command to read it.
pub const STDIN_BYTES: usize = 8 << 20;
/// What a piece of early input counts for beyond its bytes, so that tiny ones stay bounded.
const PIECE_OVERHEAD: usize = 96;

/// The input that has arrived and that the command has yet to be given.
#[derive(Clone, Debug, Default)]
pub struct StdinBuffer {
    waiting: VecDeque<u8>,
    capacity: usize,
    received: u64,
    /// What has overtaken other input, by its offset.
    early: BTreeMap<u64, Vec<u8>>,
    early_weight: usize,
    /// The input's length, once a sender has given it.
    length: Option<u64>,
    closed: bool,
}

impl StdinBuffer {
    /// Begins with the bytes that came with the start, which are all that there is unless `open`.
    pub fn new(first: Vec<u8>, open: bool) -> Self {
        Self::with_capacity(STDIN_BYTES, first, open)
    }

    pub fn with_capacity(capacity: usize, first: Vec<u8>, open: bool) -> Self {
        let received = first.len() as u64;
        Self { waiting: first.into(), capacity, received, closed: !open, ..Self::default() }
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

    /// About how much memory the input takes.
    pub fn weight(&self) -> usize {
        self.waiting.len() + self.early_weight
    }

    pub fn state(&self) -> StdinState {
        let room = if self.closed { 0 } else { self.capacity.saturating_sub(self.waiting.len()) };
        StdinState { received: self.received, room: room as u64, closed: self.closed }
    }

    /// Whether a sender need wait no longer: there is room worth a request, or input has closed.
    pub fn is_ready(&self) -> bool {
        self.closed || self.state().room >= INLINE_STDIN_BYTES.min(self.capacity) as u64
    }

    /// Takes what is new in `bytes`, which begin at `offset`, as far as there is room. Refuses a gap.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), ErrorBody> {
        if self.closed {
            return Ok(());
        }
        if offset > self.received {
            let gap = format!("the offset {offset} is beyond the {} bytes received", self.received);
            return Err(ErrorBody::invalid(gap));
        }
        self.append(offset, bytes);
        while let Some(piece) = self.early.first_entry().filter(|it| *it.key() <= self.received) {
            let (offset, bytes) = piece.remove_entry();
            self.early_weight -= bytes.len() + PIECE_OVERHEAD;
            self.append(offset, &bytes);
        }
        self.closed = self.length.is_some_and(|length| self.received >= length);
        Ok(())
    }

    fn append(&mut self, offset: u64, bytes: &[u8]) {
        let new = &bytes[(self.received - offset).min(bytes.len() as u64) as usize..];
        let taken = &new[..new.len().min(self.state().room as usize)];
        self.waiting.extend(taken);
        self.received += taken.len() as u64;
    }

    /// As [`write`](Self::write), but bytes beyond a gap are kept until it is filled, if they fit.
    pub fn write_early(&mut self, offset: u64, bytes: &[u8]) {
        let Err(_gap) = self.write(offset, bytes) else { return };
        let fits = (offset - self.received).saturating_add(bytes.len() as u64) <= self.state().room;
        if fits && !bytes.is_empty() && self.weight() < self.capacity {
            self.early_weight += bytes.len() + PIECE_OVERHEAD;
            let replaced = self.early.insert(offset, bytes.into());
            self.early_weight -= replaced.map_or(0, |it| it.len() + PIECE_OVERHEAD);
        }
    }

    /// Ends the input once its `length` bytes have all been taken.
    pub fn end(&mut self, length: u64) {
        self.length = Some(length);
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
        *self = Self { received: self.received, closed: true, ..Self::default() };
    }
}
