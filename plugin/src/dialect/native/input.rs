//! Sending a command's stdin by offset, so that a repeated or cut request does no harm.

use bridge_wire::command::{INLINE_STDIN_BYTES, Start, StdinState};

use super::api;
use super::route::CommandAction;
use super::session::{Session, is_over};
use crate::error::{Error, Kind, Result};
use crate::link::{Failure, Retry, RetryLimit};
use crate::platform::{Console, Input};

/// A start must arrive whole, so it carries less than it may.
const START_BYTES: usize = 64 << 10;
const REQUEST_BYTES: usize = 4 << 20;
/// Requests shrink to this while they fail, for a link that can't carry a large one in time.
const SMALLEST_REQUEST_BYTES: usize = 8 << 10;

/// Input that has been read from the console and that the runner has not confirmed.
#[derive(Default)]
pub struct Backlog {
    /// The offset of `bytes[0]`.
    offset: u64,
    bytes: Vec<u8>,
    /// Whether the console's stdin ends after `bytes`.
    ended: bool,
    /// Whether the runner takes no more.
    closed: bool,
}

impl Backlog {
    /// Moves the stdin that is already waiting into `start`.
    pub fn for_start(console: &dyn Console, start: &mut Start) -> Result<Self> {
        let mut backlog = Self::default();
        backlog.fill(console, START_BYTES)?;
        start.stdin = std::mem::take(&mut backlog.bytes);
        start.stdin_open = !backlog.ended;
        Ok(Self { offset: start.stdin.len() as u64, closed: backlog.ended, ..backlog })
    }

    /// Reads what is waiting, until there are `most` bytes.
    fn fill(&mut self, console: &dyn Console, most: usize) -> Result<()> {
        while !self.ended && self.bytes.len() < most {
            match console.read(most - self.bytes.len()) {
                Input::Data(bytes) => self.bytes.extend_from_slice(&bytes),
                Input::Idle => break,
                Input::End => self.ended = true,
                Input::Broken => {
                    return Err(Error::new(
                        Kind::Other,
                        "stdin_failed",
                        "the command's input could not be read",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Drops what the runner has, and says whether that was anything.
    fn confirm(&mut self, state: StdinState) -> std::result::Result<bool, Failure> {
        self.closed = state.closed;
        let taken = state
            .received
            .checked_sub(self.offset)
            .filter(|&taken| taken <= self.bytes.len() as u64);
        let Some(taken) = taken.or(state.closed.then_some(0)) else {
            return Err(Failure::Malformed(format!(
                "stdin stands at byte {}, which was not sent",
                state.received
            )));
        };
        self.bytes.drain(..taken as usize);
        self.offset += taken;
        Ok(taken > 0)
    }
}

impl Session<'_> {
    /// Returns once the command takes no more input.
    pub(super) async fn feed(&self, mut backlog: Backlog) -> Result<()> {
        let mut retry = Retry::new(RetryLimit::LEASE);
        let (mut room, mut size) = (INLINE_STDIN_BYTES, REQUEST_BYTES);
        while !backlog.closed {
            let most = match self.is_connection {
                true => room.max(SMALLEST_REQUEST_BYTES),
                false => REQUEST_BYTES,
            };
            backlog.fill(self.console, most)?;
            if backlog.bytes.is_empty() && !backlog.ended {
                self.console.readable().await;
                continue;
            }
            let body = &backlog.bytes[..backlog.bytes.len().min(room).min(size)];
            let is_last = backlog.ended && body.len() == backlog.bytes.len();
            let route = self
                .waiting_route(CommandAction::Stdin)
                .with("offset", backlog.offset)
                .with_optional("end", is_last.then_some(true));
            let reply = api::ask_once::<StdinState>(self.call, &route, body).await;
            size = match reply {
                _ if body.is_empty() => size,
                Ok(_) => (size * 2).min(REQUEST_BYTES),
                Err(_) => (body.len() / 2).max(SMALLEST_REQUEST_BYTES),
            };
            // After a failure the next request is empty, and learns how much of this one arrived.
            room = reply.as_ref().map_or(0, |state| state.room.min(REQUEST_BYTES as u64) as usize);
            match reply.and_then(|state| backlog.confirm(state)) {
                Ok(true) => retry.progressed(),
                Ok(false) => retry.reached(),
                Err(failure) if is_over(&failure) => break,
                Err(failure) => retry
                    .pause(self.call, failure)
                    .await
                    .map_err(|failure| self.explain(failure))?,
            }
        }
        Ok(())
    }
}
