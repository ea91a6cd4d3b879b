//! Ending a tool or a connection whose client has gone. It can't go on alone, and would keep the sandbox awake.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_wire::command::{Control, Tool};
use tokio::time::timeout;

use super::starter::RECONNECT_WITHIN;
use super::state::Command;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long a connection or an SFTP session waits for its client, whose link may come back.
const SESSION_PATIENCE: Duration = Duration::from_secs(600);

pub async fn cancel_when_abandoned(command: Arc<Command>) {
    let patience = match command.tool {
        // It also keeps its target taken.
        Some(Tool::Transfer | Tool::Restore { .. }) => RECONNECT_WITHIN,
        Some(Tool::Connect { .. } | Tool::Sftp) | None => SESSION_PATIENCE,
    };
    // A start may be cut before its stream opens, and that client gets as long as any.
    let mut wait = patience;
    while timeout(wait, command.exited()).await.is_err() {
        wait = CHECK_EVERY;
        if !command.streams().starter.was_there_within(patience, Instant::now()) {
            return command.inbox.send(Control::Cancel);
        }
    }
}
