//! A client's controls for a command.

use std::time::Instant;

use bridge_wire::command::{Control, ControlRequest, signal_number};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::CommandId;

use super::runner::Runner;

pub fn apply(
    runner: &Runner,
    id: &CommandId,
    is_starter: bool,
    ControlRequest { key, control }: ControlRequest,
) -> Result<(), ErrorBody> {
    if let Control::Signal { signal } = &control
        && signal_number(signal).is_none()
    {
        let problem = format!("{signal:?} is not a signal's name, such as SIGINT");
        return Err(ErrorBody::invalid(problem));
    }
    let found = runner.table().find(id);
    match found {
        Err(unknown) if unknown.error == ErrorCode::UnknownCommand => {
            if control == Control::Cancel {
                // The saved files would lack this id, and it could start after the wake.
                runner.check_unsealed()?;
                if runner.table().ids.bar(id) {
                    runner.record(id);
                }
            }
            return Err(unknown);
        }
        // Also one that has just finished, so that its output waits for a later attach.
        Ok(command) if control == Control::Detach => {
            command.update(|streams| {
                if streams.starter.allows(is_starter, Instant::now()) {
                    streams.output.detach();
                }
            });
            runner.table().review(id, false);
        }
        _ => {
            if let Some(inbox) = runner.alive.inbox(id).filter(|inbox| inbox.is_new(&key)) {
                inbox.send(control);
            }
        }
    }
    Ok(())
}
