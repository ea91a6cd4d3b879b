//! What is particular to `shell`: the terminal's type, and a program that ends with this process.

use std::pin::pin;

use bridge_wire::command::MAX_TIMEOUT_MS;
use host_harness::{Command, Control, Sandbox, Status};
use tokio::sync::mpsc;

use super::escape::{Escape, Typed};
use super::global::Outcome;
use super::interrupts::Interrupts;
use super::relay::{self, AFTER_INTERRUPT, Relay};
use super::terminal;

/// The command that runs `argv`, or a shell, on a terminal like this one. `variables` are the
/// user's own, which are laid over it later.
pub fn command(argv: Vec<String>, variables: &[(String, String)]) -> Command {
    let mut command =
        if argv.is_empty() { Command::best_shell(["-i"]) } else { Command::new(argv) };
    command.env.extend(std::env::var("COLORTERM").map(|value| ("COLORTERM".into(), value)));
    let is_chosen = variables.iter().any(|(name, _)| name == "TERM");
    if let Some(kind) = std::env::var("TERM").ok().filter(|_| !is_chosen) {
        command = command.with_terminal_kind(&kind);
    }
    // The config's timeout is for an agent's commands, not for a person at a prompt.
    command.timeout_ms = Some(MAX_TIMEOUT_MS);
    command.terminal = Some(terminal::size());
    command
}

/// Lends this terminal to the command, until it ends or the person types the escape.
pub async fn execute(sandbox: &Sandbox, command: Command, interrupts: &mut Interrupts) -> Outcome {
    let mut escape = Escape::default();
    let (typed, mut escaped) = mpsc::unbounded_channel();
    let (console, peer) = relay::filtered_console(move |keys| match escape.filter(keys) {
        Typed::Keys(keys) => Some(keys.into()),
        _ => {
            _ = typed.send(());
            None
        }
    });
    let controls = peer.controls.clone();
    let raw = terminal::Raw::enter(controls.clone())?;
    let command = Command { terminal: Some(terminal::size()), ..command };
    let call = async {
        let mut running = pin!(sandbox.environment().execute(sandbox.lease(), &command, console));
        tokio::select! {
            status = &mut running => status,
            Some(()) = escaped.recv() => {
                _ = controls.send(Control::Cancel);
                // The bridge may be what has stopped answering.
                _ = tokio::time::timeout(AFTER_INTERRUPT, running).await;
                Ok(Status::Signalled("SIGHUP".into()))
            }
        }
    };
    let outcome = Relay { interrupts, on_stop: Control::Cancel, json: false }.run(call, peer).await;
    if !matches!(outcome, Ok(..124)) {
        raw.reset_screen();
    }
    outcome
}
