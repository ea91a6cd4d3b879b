//! What is particular to `shell`: the terminal's type, and the keys that get a person out.

use std::pin::pin;

use bridge_wire::command::MAX_TIMEOUT_MS;
use host_harness::{Command, Control, Sandbox, Status};
use tokio::sync::mpsc;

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
    let (console, peer) = relay::filtered_console(move |keys| {
        let passed = escape.filter(keys);
        if passed.is_none() {
            _ = typed.send(());
        }
        passed.map(Into::into)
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

/// Watches for `~.` at the start of a line, as ssh does. `~~` there gives one `~`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Escape {
    #[default]
    LineStart,
    AfterTilde,
    InLine,
}

impl Escape {
    /// The keys to pass on; none once the escape has been typed.
    fn filter(&mut self, keys: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::with_capacity(keys.len());
        for &key in keys {
            match (*self, key) {
                (Self::LineStart, b'~') => {
                    *self = Self::AfterTilde;
                    continue;
                }
                (Self::AfterTilde, b'.') => return None,
                (Self::AfterTilde, b'~') | (Self::LineStart | Self::InLine, _) => passed.push(key),
                (Self::AfterTilde, _) => passed.extend([b'~', key]),
            }
            *self = if matches!(key, b'\r' | b'\n') { Self::LineStart } else { Self::InLine };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tilde_at_the_start_of_a_line_is_special_however_the_keys_are_split() {
        for (keys, passed) in [
            ("~.", None),
            ("ls\r~.", None),
            ("~\r~.", None),
            ("cd ~.\r", Some("cd ~.\r")),
            ("~/run\r", Some("~/run\r")),
            ("~~.", Some("~.")),
        ] {
            for cut in 0..=keys.len() {
                let mut escape = Escape::default();
                let (first, second) = keys.split_at(cut);
                let parts: Option<Vec<_>> =
                    [first, second].iter().map(|part| escape.filter(part.as_bytes())).collect();
                assert_eq!(parts.map(|parts| parts.concat()), passed.map(Vec::from), "{keys:?}");
            }
        }
    }
}
