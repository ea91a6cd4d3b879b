//! Starting a command, and reading its log to the exit record over as many requests as that takes.

use std::time::Duration;

use bridge_wire::command::{Exit, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::frame::{Decoder, Frame};

use super::answer::Answer;
use super::execution::Execution;
use super::input::Batch;
use super::reply::Line;
use super::request::{self, Request};
use crate::error::{Error, Result};
use crate::link::{Attempt, Failure, Retry, RetryLimit, in_time, refusal};
use crate::platform::NetError;

/// How much of the log one request asks for: more while replies come whole, less once one doesn't.
pub const FIRST_BUDGET: u64 = 32 << 10;
const LEAST_BUDGET: u64 = 1 << 10;
const MOST_BUDGET: u64 = 1 << 20;
/// How long a request waits for output in a session that other commands need too.
const SHARED_WINDOW_MS: u64 = 200;
/// And where it holds nobody up. Asking again is what keeps the container awake.
const OWN_WINDOW_MS: u64 = 10_000;
/// How long a request goes on once it has output, where a reply is seen only when it is whole.
const GATHER_MS: u64 = 50;
/// How long the sandbox keeps a small spool. Later, its absence proves nothing.
const SPOOL_LIFE: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Progress {
    frames: Decoder,
    /// How much of the log has come.
    offset: u64,
    /// How much output has gone to the console.
    delivered: u64,
    budget: u64,
    slot: Option<u32>,
    exit: Option<Exit>,
    /// The wrapper's word that the command has not run.
    refusal: Option<Line>,
}

impl Execution<'_> {
    pub(super) async fn follow(&self, start: &Start, stdin: &Batch) -> Result<Exit> {
        let sandbox = self.sandbox;
        let call = self.sandbox.call;
        let job = request::job(start, !sandbox.carrier.has_sessions(), &stdin.bytes);
        let mut progress = Progress { budget: FIRST_BUDGET, ..Progress::default() };
        let mut retry = Retry::new(RetryLimit::OLDER_BRIDGE);
        let began = call.platform.now();
        let mut last_failure = None;
        loop {
            let before = progress.offset;
            let was_sent = self.in_doubt.get();
            let result = if was_sent {
                self.attempt(self.request("follow", start, &progress), &mut progress).await
            } else {
                let request = Request {
                    input: Some(&job),
                    is_secret: !start.env.is_empty() || !stdin.bytes.is_empty(),
                    ..self.request("start", start, &progress).flag("last", stdin.is_last)
                };
                self.attempt(request, &mut progress).await
            };
            if let Some(exit) = progress.exit.take() {
                return Ok(exit);
            }
            match progress.refusal {
                Some(Line::NoCwd) => return Err(self.no_cwd(start)),
                Some(_) => {
                    self.in_doubt.set(call.platform.now() - began >= SPOOL_LIFE);
                    let gone = Failure::malformed("the sandbox has no record of it");
                    return Err(self.explain(last_failure.unwrap_or(gone)));
                }
                None => {}
            }
            if result.is_ok() || progress.offset > before {
                retry.progressed();
                last_failure = None;
            }
            match result {
                Ok(()) if call.time_left().is_zero() => {
                    return Err(self.explain(NetError::Silent.into()));
                }
                Ok(()) => {}
                // Whatever went wrong with the start, the sandbox knows whether it arrived.
                Err(failure)
                    if self.in_doubt.get() && !was_sent && !failure.is(ErrorCode::LeaseLost) =>
                {
                    last_failure = Some(failure);
                }
                Err(failure) => {
                    progress.budget = (progress.budget / 2).max(LEAST_BUDGET);
                    last_failure.get_or_insert(failure.clone());
                    retry.pause(call, failure).await.map_err(|failure| self.explain(failure))?;
                }
            }
        }
    }

    fn no_cwd(&self, start: &Start) -> Error {
        let cwd = start.cwd.as_deref().unwrap_or_default();
        let message = format!("the working directory {cwd:?} is not a directory in the sandbox");
        refusal(ErrorCode::InvalidCwd, message).into_error(self.sandbox.call)
    }

    fn request(&self, verb: &'static str, start: &Start, progress: &Progress) -> Request<'static> {
        let name = &self.sandbox.call.config.session_id.0;
        let (session, window) = match progress.slot {
            _ if !self.sandbox.carrier.has_sessions() => (None, OWN_WINDOW_MS),
            Some(slot) => (Some(format!("{name}-follow-{slot}")), OWN_WINDOW_MS),
            None => (start.label.clone(), SHARED_WINDOW_MS),
        };
        let gather = if progress.slot.is_some() && session.is_some() { GATHER_MS } else { window };
        Request { session, ..self.sandbox.request(verb) }
            .with("gather", gather)
            .with("offset", progress.offset)
            .with("budget", progress.budget)
            .with("window", window)
    }

    /// Sends one request. From the moment that a start may have arrived, it is never sent again.
    async fn attempt(&self, request: Request<'_>, progress: &mut Progress) -> Attempt<()> {
        let request = self.sandbox.deliver_input(request).await?;
        let call = self.sandbox.call;
        let sent = in_time(call, self.sandbox.send(&request)).await;
        if sent.as_ref().err().is_none_or(|f| f.leaves_doubt() || f.is(ErrorCode::InternalError)) {
            self.in_doubt.set(true);
        }
        in_time(call, self.read(sent?, progress)).await
    }

    async fn read(&self, mut answer: Answer<'_>, progress: &mut Progress) -> Attempt<()> {
        let from = progress.offset;
        let mut gap = false;
        let mut ended = false;
        while let Some(line) = answer.next().await? {
            if matches!(line, Line::Started | Line::Data { .. } | Line::Slot(_) | Line::Over(_))
                && !self.started.get()
            {
                self.started.set(true);
                self.console.started();
            }
            match line {
                Line::Data { offset, bytes } if offset == progress.offset => {
                    self.take(&bytes, progress).await?;
                }
                Line::Data { .. } => gap = true,
                Line::Slot(slot) => progress.slot = Some(slot),
                Line::Over(end) if end == progress.offset && progress.exit.is_none() => {
                    let message = "its supervisor in the sandbox was killed, or the disk is full";
                    return Err(refusal(ErrorCode::InternalError, message));
                }
                // Its session number may be another command's by now.
                Line::Over(end) => {
                    gap = end != progress.offset;
                    progress.slot = None;
                }
                Line::Never | Line::NoCwd => progress.refusal = Some(line),
                Line::End => ended = true,
                _ => {}
            }
        }
        let came = progress.offset - from;
        if ended && !gap {
            progress.budget = progress.budget.max(came + came / 2).min(MOST_BUDGET);
            return Ok(());
        }
        progress.budget = (came * 3 / 4).clamp(LEAST_BUDGET, MOST_BUDGET);
        match came {
            0 => {
                Err(refusal(ErrorCode::Unavailable, "the bridge keeps losing the command's output"))
            }
            _ => Ok(()),
        }
    }

    async fn take(&self, mut bytes: &[u8], progress: &mut Progress) -> Attempt<()> {
        progress.offset += bytes.len() as u64;
        while let Some(frame) = progress.frames.next(&mut bytes).map_err(Failure::malformed)? {
            match frame {
                Frame::Output(stream, bytes) => {
                    self.sandbox.call.off_the_clock(self.console.write(stream, bytes)).await;
                    progress.delivered += bytes.len() as u64;
                }
                Frame::Exit(exit) if exit.output_bytes == progress.delivered => {
                    progress.exit = Some(exit);
                }
                _ => {
                    let cause = "the output does not match its recorded length";
                    return Err(Failure::malformed(cause));
                }
            }
        }
        Ok(())
    }
}
