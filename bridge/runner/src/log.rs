//! The runner's log: JSON lines on stderr. Events name a command by its id alone, since a
//! program's name, its arguments and its variables may all hold secrets.

use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::lock::lock;
use crate::log_budget::{Allowance, LogBudget};

pub fn start() {
    let format = tracing_subscriber::fmt().json().flatten_event(true).with_target(false);
    let _ = tracing::subscriber::set_global_default(format.with_writer(|| Stderr).finish());
}

/// Counts an event of a kind that clients can cause at will, and says whether to log it.
pub fn has_room() -> bool {
    static BUDGET: LazyLock<Mutex<LogBudget>> = LazyLock::new(Mutex::default);
    let allowance = lock(&BUDGET).ask(Instant::now());
    if allowance == Allowance::FirstRefusal {
        tracing::warn!(
            "further events about commands and requests are left out for up to a minute"
        );
    }
    allowance == Allowance::Granted
}

/// Drops a line that stderr has no room for. A writing thread would make forking unsafe, and
/// `O_NONBLOCK` would reach every process that shares the descriptor.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let stderr = io::stderr();
        // A pipe that is ready takes 4 KiB without blocking, and no event is that long.
        if poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1) {
            let _ = rustix::io::write(&stderr, line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
