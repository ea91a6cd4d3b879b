//! The wrapper's answer to one request, as it arrives in a bridge's reply.

use std::collections::VecDeque;

use bridge_wire::error::ErrorCode;
use bridge_wire::ids::LeaseId;
use futures_lite::StreamExt;

use super::carrier::{Attempt, Carrier, Piece, Pieces, TIDY_UP};
use super::reply::{self, Line};
use crate::call::Call;
use crate::link::refusal;
use crate::platform::{NetError, Severity};

pub(super) struct Answer<'a> {
    call: &'a Call<'a>,
    carrier: &'a dyn Carrier,
    id: &'a LeaseId,
    /// What it means if the sandbox has files and no marker.
    unmarked: ErrorCode,
    pieces: Pieces,
    decoder: reply::Decoder,
    lines: VecDeque<Line>,
    stderr: Vec<u8>,
    answered: bool,
}

impl<'a> Answer<'a> {
    pub fn new(
        call: &'a Call<'a>,
        carrier: &'a dyn Carrier,
        id: &'a LeaseId,
        unmarked: ErrorCode,
        pieces: Pieces,
    ) -> Self {
        Self {
            call,
            carrier,
            id,
            unmarked,
            pieces,
            decoder: reply::Decoder::default(),
            lines: VecDeque::new(),
            stderr: Vec::new(),
            answered: false,
        }
    }

    /// None once the request has ended, whether or not all of its lines came.
    pub async fn next(&mut self) -> Attempt<Option<Line>> {
        loop {
            if let Some(line) = self.lines.pop_front() {
                self.answered = true;
                return self.unless_refusal(line).await.map(Some);
            }
            match self.pieces.next().await.ok_or(NetError::Cut)?? {
                Piece::Stdout(bytes) => self.lines = self.decoder.push(&bytes).into(),
                Piece::Stderr(bytes) => self.stderr = bytes,
                Piece::Exit if !self.answered && !self.stderr.is_empty() => {
                    let cause = String::from_utf8_lossy(&self.stderr);
                    let message = format!(
                        "on an older bridge the sandbox's image needs perl, as Cloudflare's default image has it: {cause}"
                    );
                    return Err(refusal(ErrorCode::Unsupported, message));
                }
                Piece::Exit => return Ok(None),
            }
        }
    }

    async fn unless_refusal(&self, line: Line) -> Attempt<Line> {
        let id = self.id;
        let (code, message) = match line {
            Line::Lost => {
                self.discard_revived().await;
                (ErrorCode::LeaseLost, format!("sandbox {id} was destroyed or went to sleep"))
            }
            Line::Replaced => (ErrorCode::LeaseLost, format!("sandbox {id} has been replaced")),
            Line::Unmarked => (
                self.unmarked,
                format!("sandbox {id} holds files, but not those of a lease; it was left as it is"),
            ),
            Line::Failed(cause) => (ErrorCode::InternalError, format!("in sandbox {id}: {cause}")),
            line => return Ok(line),
        };
        Err(refusal(code, message))
    }

    /// The request that found the sandbox lost has started a container, which would go on billing.
    async fn discard_revived(&self) {
        if let Err(error) = self.carrier.discard(&self.call.within(TIDY_UP), self.id).await {
            let message = format!("an empty container may be left for {}: {error}", self.id);
            self.call.log(Severity::Warning, &message);
        }
    }

    pub async fn last_line(mut self) -> Attempt<Line> {
        let (mut last, mut whole) = (Line::End, false);
        while let Some(line) = self.next().await? {
            match line {
                Line::End => whole = true,
                line => last = line,
            }
        }
        if whole { Ok(last) } else { Err(NetError::Cut.into()) }
    }
}
