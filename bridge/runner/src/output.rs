//! A command's output as a bounded log, and the frames that a reader gets from it. No I/O.

use std::collections::VecDeque;

use bridge_wire::command::Exit;
use bridge_wire::frame::{Frame, MAX_PAYLOAD_BYTES, Stream};
use bytes::Bytes;

/// How much unacknowledged output a log holds.
pub const LOG_BYTES: usize = 8 << 20;
/// Small writes are gathered into chunks of up to this size.
const GATHER_BYTES: usize = 16 << 10;
/// What a chunk counts for beyond its bytes, so that tiny writes to each stream in turn stay bounded.
const CHUNK_OVERHEAD: usize = 96;

#[derive(Clone, Debug)]
struct Chunk {
    offset: u64,
    stream: Stream,
    bytes: Bytes,
}

impl Chunk {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

/// Stdout and stderr in the order that they were read, addressed by offset.
#[derive(Clone, Debug, Default)]
pub struct OutputLog {
    chunks: VecDeque<Chunk>,
    start: u64,
    end: u64,
    capacity: usize,
    /// How much more than that it holds, until it is detached.
    extra: usize,
    detached: bool,
    /// The offset at which stdout ended, if it did before the command.
    stdout_end: Option<u64>,
    exit: Option<Exit>,
}

impl OutputLog {
    pub fn new(detached: bool) -> Self {
        Self::with_capacity(LOG_BYTES, detached)
    }

    /// A log of another size, whose checkpoints come in proportion.
    pub fn with_capacity(capacity: usize, detached: bool) -> Self {
        Self { capacity, detached, ..Self::default() }
    }

    /// Changes how much it holds from now on.
    pub fn resize(&mut self, capacity: usize) {
        self.capacity = capacity;
    }

    /// Lets it hold `bytes` in all, for a reader on a long link.
    pub fn widen(&mut self, bytes: usize) {
        self.extra = bytes.saturating_sub(self.capacity);
    }

    /// The offset after the newest byte.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn is_detached(&self) -> bool {
        self.detached
    }

    pub fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref()
    }

    /// About how much memory the kept output takes.
    pub fn weight(&self) -> usize {
        self.kept() + self.chunks.len().saturating_sub(1) * CHUNK_OVERHEAD
    }

    fn kept(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// Whether enough is kept for a last acknowledgement to be worth a request.
    pub fn is_worth_trimming(&self) -> bool {
        self.kept() > self.capacity / 32
    }

    /// How much more to read from the command now. At 0 it should be left to block.
    pub fn room(&self) -> usize {
        if self.detached {
            self.capacity
        } else {
            (self.capacity + self.extra).saturating_sub(self.weight())
        }
    }

    /// Adds output. An attached log drops nothing, even if given more than its [`room`](Self::room).
    pub fn append(&mut self, stream: Stream, bytes: Bytes) {
        if bytes.is_empty() || self.exit.is_some() {
            return;
        }
        let offset = self.end;
        self.end += bytes.len() as u64;
        match self.chunks.back_mut() {
            Some(last)
                if last.stream == stream && last.bytes.len() + bytes.len() <= GATHER_BYTES =>
            {
                last.bytes = [&last.bytes[..], &bytes].concat().into();
            }
            _ => self.chunks.push_back(Chunk { offset, stream, bytes }),
        }
        while self.detached && self.weight() > self.capacity {
            let enough = self.start + (self.weight() - self.capacity) as u64;
            self.acknowledge(enough.min(self.chunks[0].end()));
        }
    }

    /// Drops the output before `offset`. False, and no change, if there has not been that much.
    pub fn acknowledge(&mut self, offset: u64) -> bool {
        if offset > self.end {
            return false;
        }
        self.start = self.start.max(offset);
        while self.chunks.pop_front_if(|chunk| chunk.end() <= offset).is_some() {}
        true
    }

    /// From now on the oldest output is overwritten, and the command never blocks.
    pub fn detach(&mut self) {
        self.detached = true;
    }

    /// Tells readers that stdout has ended, though the command goes on.
    pub fn end_stdout(&mut self) {
        self.stdout_end.get_or_insert(self.end);
    }

    /// What is kept from `offset` on, both streams together.
    pub fn read_from(&self, offset: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for chunk in self.chunks.iter().filter(|chunk| chunk.end() > offset) {
            bytes.extend_from_slice(&chunk.bytes[offset.saturating_sub(chunk.offset) as usize..]);
        }
        bytes
    }

    /// Ends the log with its exit record, whose `output_bytes` is filled in here.
    pub fn finish(&mut self, exit: Exit) {
        self.exit.get_or_insert(Exit { output_bytes: self.end, ..exit });
        self.chunks.shrink_to_fit();
    }

    /// A reader from `offset`; none if there has not been that much output.
    pub fn reader(&self, offset: u64) -> Option<Reader> {
        (offset <= self.end).then_some(Reader { offset, trims: true, ..Reader::default() })
    }
}

/// One output stream's place in a log.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    offset: u64,
    /// Whether the first position has been given.
    placed: bool,
    /// Whether it is given checkpoints.
    trims: bool,
    /// Where the last checkpoint was given.
    checked: Option<u64>,
    told_stdout_end: bool,
    done: bool,
}

impl Reader {
    /// Whether the exit record has been given.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// Whether it has had all of a full log, so that the command waits for the link alone.
    pub fn is_starved(&self, log: &OutputLog) -> bool {
        self.trims && self.offset == log.end && log.room() == 0
    }

    /// Says whether this reader's acknowledgements count. It is asked for none while they don't.
    pub fn set_trims(&mut self, trims: bool) {
        self.trims = trims;
        self.checked = self.checked.filter(|_| trims);
    }

    /// What to send next; none until the log changes.
    pub fn next(&mut self, log: &OutputLog) -> Option<Frame<Bytes>> {
        if self.done {
            return None;
        }
        if !self.placed || self.offset < log.start {
            self.placed = true;
            self.offset = self.offset.max(log.start);
            return Some(Frame::Position(self.offset));
        }
        if self.owes_checkpoint(log) {
            self.checked = Some(self.offset);
            return Some(Frame::Checkpoint);
        }
        if !self.told_stdout_end && log.stdout_end.is_some_and(|end| end <= self.offset) {
            self.told_stdout_end = true;
            return Some(Frame::StdoutEnd);
        }
        let index = log.chunks.partition_point(|chunk| chunk.end() <= self.offset);
        if let Some(chunk) = log.chunks.get(index) {
            let from = (self.offset - chunk.offset) as usize;
            let bytes = chunk.bytes.slice(from..chunk.bytes.len().min(from + MAX_PAYLOAD_BYTES));
            self.offset += bytes.len() as u64;
            return Some(Frame::Output(chunk.stream, bytes));
        }
        self.done = log.exit.is_some();
        log.exit.clone().map(Frame::Exit)
    }

    fn owes_checkpoint(&self, log: &OutputLog) -> bool {
        let unchecked = (self.offset - log.start.max(self.checked.unwrap_or(0))) as usize;
        let pressing = log.room() == 0 || log.exit.is_some() && log.is_worth_trimming();
        self.trims
            && !log.detached
            && unchecked > 0
            && (unchecked >= log.capacity / 4 || self.offset == log.end && pressing)
    }
}
