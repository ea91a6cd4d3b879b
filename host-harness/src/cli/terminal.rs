//! This process's terminal, lent to a remote program.

use std::io::{self, IsTerminal};

use anyhow::Result;
use host_harness::{Control, TerminalSize};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;

use super::print::{self, refusal};

/// Leaves the alternate screen without moving the cursor, shows the cursor, and turns off colours,
/// mouse reports, bracketed paste and the application keypad.
const PLAIN_SCREEN: &str = "\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>";

/// `other_way` is the command line that takes a pipe.
pub fn require(other_way: &str) -> Result<()> {
    if io::stdin().is_terminal() {
        return Ok(());
    }
    Err(refusal(
        "stdin is not a terminal",
        format!("use `{other_way}` to pipe commands into a shell"),
    ))
}

pub fn size() -> TerminalSize {
    let size = tcgetwinsize(io::stdin()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or(TerminalSize { columns: 80, rows: 24 }, |size| TerminalSize {
        columns: size.ws_col,
        rows: size.ws_row,
    })
}

/// While this exists, keys go through as they are typed, Ctrl-C included, and so does each resize.
pub struct Raw {
    before: Termios,
    resizing: JoinHandle<()>,
}

impl Raw {
    pub fn enter(controls: UnboundedSender<Control>) -> Result<Self> {
        let mut resized = signal(SignalKind::window_change())?;
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        let resizing = tokio::spawn(async move {
            while resized.recv().await.is_some() && controls.send(Control::Resize(size())).is_ok() {
            }
        });
        Ok(Self { before, resizing })
    }

    /// For a program that was ended before it could tidy the screen itself.
    pub fn reset_screen(&self) {
        if io::stdout().is_terminal() {
            _ = print::bytes(PLAIN_SCREEN.as_bytes());
        }
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        self.resizing.abort();
        _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}
