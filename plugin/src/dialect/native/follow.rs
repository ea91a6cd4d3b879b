//! Following a command's output to its exit record, over as many connections as that takes.

use std::time::Duration;

use bridge_wire::command::{CommandStatus, Exit, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::frame::{self, Decoder, Frame};

use super::api;
use super::route::CommandAction;
use super::session::Session;
use crate::link::{Attempt, Failure, Retry, RetryLimit};
use crate::platform::{NetError, Response};

/// The time from a command's deadline to its exit record: the grace before KILL, and a round trip.
const WIND_DOWN: Duration = Duration::from_secs(3);

impl Session<'_> {
    /// With `start`, starts the command first; a repeat of that only attaches.
    pub(super) async fn follow(&self, mut start: Option<Start>) -> Attempt<Exit> {
        let mut retry = Retry::new(RetryLimit::LEASE);
        loop {
            let before = self.delivered.get();
            let failure = match self.connect(start.as_mut()).await {
                Ok(response) => {
                    if !self.started.get() {
                        self.started.set(true);
                        self.console.started();
                    }
                    start = None;
                    retry.reached();
                    match self.read(response, &mut retry).await {
                        Ok(exit) => return self.checked(exit),
                        // The edge can drop the last event of a short stream every time.
                        Err(cut @ Failure::Net(NetError::Cut))
                            if self.delivered.get() == before =>
                        {
                            match self.exit_alone().await {
                                Some(exit) => return Ok(exit),
                                None => cut,
                            }
                        }
                        Err(failure) => failure,
                    }
                }
                Err(full) if self.is_connection && full.is(ErrorCode::TooManyCommands) => {
                    return Err(full);
                }
                Err(failure) => failure,
            };
            retry.pause(self.call, failure).await?;
        }
    }

    async fn connect(&self, start: Option<&mut Start>) -> Attempt<Response> {
        let response = match start {
            Some(start) => {
                // A start that an outage has held up must still end while the caller is waiting.
                let left = self.call.leaving(WIND_DOWN).time_left();
                start.timeout_ms = start.timeout_ms.min(left.as_millis() as u64).max(1);
                self.send_start(start).await?
            }
            None => {
                let route = self.waiting_route(CommandAction::OUTPUT);
                api::open(self.call, &route.with("offset", self.delivered.get())).await?
            }
        };
        if response.header("content-type") != Some(frame::CONTENT_TYPE) {
            return Err(Failure::malformed("it is not an output stream"));
        }
        Ok(response)
    }

    async fn read(&self, mut response: Response, retry: &mut Retry) -> Attempt<Exit> {
        let mut decoder = Decoder::default();
        let mut positioned = false;
        while let Some(bytes) = response.body.next().await? {
            let mut rest = &bytes[..];
            while let Some(frame) = decoder.next(&mut rest).map_err(Failure::malformed)? {
                let delivered = self.delivered.get();
                match frame {
                    Frame::Position(offset) if offset == delivered => positioned = true,
                    Frame::Position(offset) if offset > delivered && self.may_skip.get() => {
                        self.console.gap(offset - delivered);
                        self.delivered.set(offset);
                        positioned = true;
                    }
                    Frame::Position(offset) => {
                        return Err(Failure::Malformed(format!(
                            "output went on at byte {offset}, not {delivered}"
                        )));
                    }
                    _ if !positioned => {
                        return Err(Failure::malformed("the output stream has no position"));
                    }
                    Frame::Output(stream, bytes) => {
                        self.call.off_the_clock(self.console.write(stream, bytes)).await;
                        self.delivered.set(delivered.saturating_add(bytes.len() as u64));
                        retry.progressed();
                    }
                    Frame::StdoutEnd => self.console.end_stdout(),
                    Frame::Heartbeat => retry.progressed(),
                    Frame::Checkpoint => self.checkpoint.set(delivered),
                    Frame::Exit(exit) => return Ok(exit),
                }
            }
        }
        Err(NetError::Cut.into())
    }

    fn checked(&self, exit: Exit) -> Attempt<Exit> {
        match self.delivered.get() {
            delivered if delivered == exit.output_bytes => Ok(exit),
            delivered => Err(Failure::Malformed(format!(
                "{delivered} of {} bytes of output came",
                exit.output_bytes
            ))),
        }
    }

    /// The exit record, if the command has ended and all of its output has been delivered.
    async fn exit_alone(&self) -> Option<Exit> {
        let status: CommandStatus =
            api::ask_once(self.call, &self.route(CommandAction::STATUS)).await.ok()?;
        self.checked(status.exit.filter(Exit::is_well_formed)?).ok()
    }
}
