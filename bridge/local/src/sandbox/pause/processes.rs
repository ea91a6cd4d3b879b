//! Stops the processes of a sandbox that is not a container, by signals, which need no control group.
//!
//! A shell that saw its job stop would put it in the background. So a process stops before its
//! children do, and goes on after them.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use bridge_runner::tree::{self, Process};
use rustix::process::{Pid, Signal};

use crate::sandbox::expiry::ExpiryFile;

/// How long to wait for a process to finish a system call. It can make no other before it stops.
const CALL_LIMIT: Duration = Duration::from_secs(2);
/// When to give up on processes that keep waking each other.
const SETTLING_LIMIT: Duration = Duration::from_secs(30);

/// The processes that have been stopped here, in that order. They go on when it is dropped.
#[derive(Default)]
pub struct Stopped(Vec<Process>);

impl Stopped {
    /// Stops all that is under the keeper's runner. The runner itself goes on answering, and the
    /// commands that it is given wait for its supervisors.
    pub fn stop_all(&mut self, expiry: &ExpiryFile, under_bubblewrap: bool) -> io::Result<()> {
        let runner_depth = if under_bubblewrap { 2 } else { 1 };
        let began = Instant::now();
        let mut seen = HashSet::new();
        while let Some(keeper) = expiry.keeper()? {
            let mut is_settled = true;
            for level in tree::levels(keeper, |_| false).into_iter().skip(runner_depth) {
                is_settled &= self.stop_level(level, &mut seen);
            }
            if is_settled {
                break;
            }
            if began.elapsed() > SETTLING_LIMIT {
                return Err(io::Error::other("its processes keep running; put it to sleep first"));
            }
        }
        Ok(())
    }

    /// Says whether all of these had been seen before, and were still. Any other may have had a
    /// child since it was listed.
    fn stop_level(&mut self, level: Vec<Process>, seen: &mut HashSet<(Pid, u64)>) -> bool {
        let mut is_settled = true;
        let mut stopping = Vec::new();
        for process in level {
            let is_new = seen.insert((process.pid, process.started));
            let runs = if is_new { !is_still(&process) } else { has_woken(&process) };
            // With no isolation, one that `sudo` has started is beyond our reach.
            if runs && process.signal(Signal::STOP) {
                stopping.push(process);
            }
            is_settled &= !is_new;
        }
        self.0.extend(&stopping);
        let began = Instant::now();
        while !stopping.iter().all(is_still) && began.elapsed() < CALL_LIMIT {
            std::thread::sleep(Duration::from_millis(1));
        }
        is_settled && stopping.is_empty()
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|process| _ = process.signal(Signal::CONT));
    }
}

/// Whether each thread is stopped, held by a debugger or dead.
fn is_still(process: &Process) -> bool {
    process.states().all(|state| matches!(state, 'T' | 't' | 'Z' | 'X'))
}

/// Whether one that was told to stop does anything but wait for the disk.
fn has_woken(process: &Process) -> bool {
    process.states().any(|state| matches!(state, 'R' | 'S'))
}
