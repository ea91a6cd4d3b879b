//! `logs`: what a detached command has written so far.

use std::pin::pin;

use clap::Args;
use host_harness::{Console, Control, Event, Peer, Status};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::attach::Which;
use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::relay::Relay;

#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    which: Which,
}

impl Logs {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, view, id) = self.which.resolve_for_reading(global).await?;
        let environment = &target.environment;
        let running = view.running_commands().find(|command| command.id == id);
        let end = running.map_or(u64::MAX, |command| command.output_bytes);
        let (console, Peer { events, controls }) = Console::with_input(Vec::new());
        let (shown, shown_events) = mpsc::channel(1);
        let call = async {
            let mut attached = pin!(environment.attach(&view.lease, &id, 0, console));
            let mut passing = pin!(pass_on(events, shown, end));
            let status = tokio::select! {
                biased;
                status = &mut attached => (passing.await, status?).1,
                reached = &mut passing => if reached { Status::Detached } else { attached.await? },
            };
            // The command's status is in the JSON, and is not our own.
            Ok(if global.json { status } else { Status::Detached })
        };
        let interrupts = &mut Interrupts::catch()?;
        let relay = Relay { interrupts, on_stop: Control::Detach, json: global.json };
        relay.run(call, Peer { events: shown_events, controls }).await?;
        Ok(interrupts.status().unwrap_or(0))
    }
}

/// Passes on the output before the offset `end`, and says whether it got that far.
async fn pass_on(mut events: Receiver<Event>, shown: Sender<Event>, end: u64) -> bool {
    let mut left = end;
    while left > 0 {
        let Some(mut event) = events.recv().await else { return false };
        match &mut event {
            Event::Output(_, bytes) => {
                bytes.truncate(left.try_into().unwrap_or(usize::MAX));
                left -= bytes.len() as u64;
            }
            Event::Gap(bytes) => left = left.saturating_sub(*bytes),
            Event::Started => {}
        }
        if shown.send(event).await.is_err() {
            break;
        }
    }
    true
}
