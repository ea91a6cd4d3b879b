//! Sending a command's stdin by offset, so that a repeated, cut or overtaken request does no harm.

use std::future::pending;
use std::time::Duration;

use bridge_wire::command::{INLINE_STDIN_BYTES, StdinState};
use futures_lite::FutureExt;

use super::api;
use super::backlog::{Backlog, Piece};
use super::route::CommandAction;
use super::session::{Session, is_over};
use super::window::Window;
use crate::error::Result;
use crate::link::{Attempt, Failure, Retry, RetryLimit};
use crate::under_way::UnderWay;

/// Each has a connection of its own.
const MOST_REQUESTS: usize = 8;
/// How much a connection reads ahead when its runner has no room.
const CONNECTION_BYTES: usize = 8 << 10;

/// What came of one request.
struct Answer {
    length: usize,
    time: Duration,
    /// What the runner had confirmed when the request left.
    confirmed: u64,
    state: Attempt<StdinState>,
}

struct Feeder<'a> {
    session: &'a Session<'a>,
    backlog: Backlog,
    window: Window,
    requests: UnderWay<'a, Answer>,
    /// The offset up to which the runner has room.
    limit: u64,
}

impl Session<'_> {
    /// Returns once the command takes no more input.
    pub(super) async fn feed(&self, backlog: Backlog) -> Result<()> {
        let limit = backlog.next() + INLINE_STDIN_BYTES as u64;
        let window = Window::new();
        let requests = UnderWay::new();
        let mut feeder = Feeder { session: self, backlog, window, requests, limit };
        let mut retry = Retry::new(RetryLimit::LEASE);
        loop {
            let answer = feeder.send_until_answered().await?;
            match feeder.learn(answer, &mut retry) {
                Ok(StdinState { closed: false, .. }) => {}
                Ok(_) => return Ok(()),
                Err(failure) if is_over(&failure) => return Ok(()),
                Err(failure) => {
                    feeder.start_again();
                    retry.pause(self.call, failure).await.map_err(|it| self.explain(it))?;
                }
            }
        }
    }

    /// See WIT's `send-keys`.
    pub async fn send_keys(&self, offset: u64, keys: Vec<u8>) -> Result<u64> {
        let route =
            self.waiting_route(CommandAction::STDIN).with("offset", offset).bytes(keys.into());
        let state = api::ask::<StdinState>(self.call, RetryLimit::LEASE, &route).await;
        state.map(|state| state.received).map_err(|failure| failure.into_error(self.call))
    }

    async fn send_input(&self, piece: Piece, confirmed: u64, is_last: bool) -> Answer {
        let length = piece.bytes.len();
        let route = self
            .waiting_route(CommandAction::STDIN)
            .with("offset", piece.offset)
            .with_optional("early", (piece.offset > confirmed).then_some(true))
            .with_optional("end", is_last.then_some(true))
            .bytes(piece.bytes);
        let began = self.call.platform.now();
        let state = api::ask_once(self.call, &route).await;
        let time = self.call.platform.now() - began;
        Answer { length, time, confirmed, state }
    }
}

impl Feeder<'_> {
    async fn send_until_answered(&mut self) -> Result<Answer> {
        let console = self.session.console;
        loop {
            let most = self.read_ahead();
            self.backlog.fill(console, most)?;
            if let Some(length) = self.next_length() {
                let confirmed = self.backlog.confirmed();
                let piece = self.backlog.send(length);
                let is_last = self.backlog.has_ended() && self.backlog.unsent_bytes() == 0;
                self.requests.add(self.session.send_input(piece, confirmed, is_last));
                continue;
            }
            let wants_more = !self.backlog.has_ended() && self.backlog.unsent_bytes() < most;
            let more = async {
                if wants_more {
                    console.readable().await
                } else {
                    pending().await
                }
                None
            };
            if let Some(answer) = async { Some(self.requests.answer().await) }.or(more).await {
                return Ok(answer);
            }
        }
    }

    fn room(&self) -> usize {
        self.limit.saturating_sub(self.backlog.next()).try_into().unwrap_or(usize::MAX)
    }

    fn unconfirmed(&self) -> usize {
        (self.backlog.next() - self.backlog.confirmed()) as usize
    }

    /// How many unsent bytes to hold.
    fn read_ahead(&self) -> usize {
        let most = self.window.request_bytes();
        if self.session.is_connection { most.min(self.room().max(CONNECTION_BYTES)) } else { most }
    }

    /// The length of the request to send now, if any. An empty one asks where things stand.
    fn next_length(&self) -> Option<usize> {
        let unsent = self.backlog.unsent_bytes();
        let most = self.window.request_bytes();
        let length = unsent.min(most).min(self.room());
        if self.requests.count() == 0 {
            return (unsent > 0 || self.backlog.has_ended()).then_some(length);
        }
        // A short one waits for the others, and grows meanwhile.
        let is_worth_it =
            length == most || length > 0 && length == unsent && self.backlog.has_ended();
        let fits = self.unconfirmed() + length <= self.window.bytes();
        (is_worth_it && fits && self.requests.count() < MOST_REQUESTS).then_some(length)
    }

    fn learn(&mut self, answer: Answer, retry: &mut Retry) -> Attempt<StdinState> {
        let state = answer.state?;
        let before = self.backlog.confirmed();
        let is_possible =
            state.received >= answer.confirmed && self.backlog.confirm(state.received);
        if !is_possible && !state.closed {
            let message = format!("stdin stands at byte {}, which was not sent", state.received);
            return Err(Failure::Malformed(message));
        }
        if self.backlog.confirmed() > before {
            retry.progressed()
        } else {
            retry.reached()
        }
        self.window.answered(answer.length, answer.time);
        let limit = state.received.saturating_add(state.room);
        self.limit = self.limit.max(limit);
        if self.requests.count() == 0 {
            // The runner had no room for whatever is still unconfirmed.
            self.backlog.rewind();
            self.limit = limit;
        }
        Ok(state)
    }

    /// Gives up every request. The next is empty, and learns how much of them arrived.
    fn start_again(&mut self) {
        self.window.failed(self.unconfirmed());
        self.requests = UnderWay::new();
        self.limit = 0;
        self.backlog.rewind();
    }
}
