//! The wrapper's answer to one request, as it arrives in a bridge's reply.

use std::collections::VecDeque;
use std::time::Duration;

use bridge_wire::error::ErrorCode;
use futures_lite::StreamExt;

use super::carrier::{Piece, Pieces, TIDY_UP};
use super::reply::{self, Line};
use super::request::Request;
use super::sandbox::Sandbox;
use crate::link::{Attempt, refusal};
use crate::platform::{NetError, Severity};

/// The silence after which a `follow`, which answers within ten seconds, is sent again.
const FOLLOW_SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Answer<'a> {
    sandbox: &'a Sandbox<'a>,
    pieces: Pieces,
    decoder: reply::Decoder,
    lines: VecDeque<Line>,
    stderr: Vec<u8>,
    answered: bool,
}

impl Sandbox<'_> {
    pub(super) async fn send(&self, request: &Request<'_>) -> Attempt<Answer<'_>> {
        let call =
            self.call.within(if request.verb == "follow" { FOLLOW_SILENCE } else { Duration::MAX });
        Ok(Answer {
            sandbox: self,
            pieces: self.carrier.run(&call, self.id, request).await?,
            decoder: reply::Decoder::default(),
            lines: VecDeque::new(),
            stderr: Vec::new(),
            answered: false,
        })
    }
}

impl Answer<'_> {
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
        let id = self.sandbox.id;
        let (code, message) = match line {
            Line::Lost => {
                self.discard_revived().await;
                (ErrorCode::LeaseLost, format!("sandbox {id} was destroyed or went to sleep"))
            }
            Line::Replaced => (ErrorCode::LeaseLost, format!("sandbox {id} has been replaced")),
            Line::Unmarked => (
                self.sandbox.unmarked,
                format!("sandbox {id} holds files, but not those of a lease; it was left as it is"),
            ),
            Line::Failed(cause) => (ErrorCode::InternalError, format!("in sandbox {id}: {cause}")),
            line => return Ok(line),
        };
        Err(refusal(code, message))
    }

    /// The request that found the sandbox lost has started a container, which would go on billing.
    async fn discard_revived(&self) {
        let Sandbox { call, carrier, id, .. } = self.sandbox;
        if let Err(error) = carrier.discard(&call.within(TIDY_UP), id).await {
            call.log(
                Severity::Warning,
                &format!("an empty container may be left for {id}: {error}"),
            );
        }
    }

    pub async fn last_line(mut self) -> Attempt<Line> {
        let mut last = Line::End;
        let mut whole = false;
        while let Some(line) = self.next().await? {
            match line {
                Line::End => whole = true,
                line => last = line,
            }
        }
        if whole { Ok(last) } else { Err(NetError::Cut.into()) }
    }
}
