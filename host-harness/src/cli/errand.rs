//! A command that prepares a sandbox for another, whose stdout it must leave alone.

use std::cell::Cell;

use anyhow::Result;
use host_harness::words::status_in_words;
use host_harness::{Command, Console, Control, Event, Peer, Sandbox, Status, Stream};
use tokio::sync::mpsc;

use super::interrupts::Interrupts;
use super::relay::Relay;

const TIME_LIMIT_MS: u64 = 60 * 60_000;

/// All of its output goes to stderr. If it fails, this says how it ended.
pub async fn run_aloud(
    sandbox: &Sandbox,
    command: Command,
    interrupts: &mut Interrupts,
) -> Result<Option<String>> {
    let command = Command { timeout_ms: Some(TIME_LIMIT_MS), ..command };
    let (console, Peer { mut events, controls }) = Console::with_input(Vec::new());
    let (shown, shown_events) = mpsc::channel(1);
    let redirect = async move {
        while let Some(event) = events.recv().await {
            if let Event::Output(_, bytes) = event {
                _ = shown.send(Event::Output(Stream::Stderr, bytes)).await;
            }
        }
    };
    let failure = Cell::new(None);
    let call = async {
        let running = sandbox.environment().execute(sandbox.lease(), &command, console);
        let status = tokio::join!(running, redirect).0?;
        failure.set((status != Status::Exited(0)).then(|| status_in_words(&status)));
        Ok(Status::Detached)
    };
    let relay = Relay { interrupts, on_stop: Control::Cancel, json: false };
    relay.run(call, Peer { events: shown_events, controls }).await?;
    interrupts.fail_if_any()?;
    Ok(failure.take())
}
