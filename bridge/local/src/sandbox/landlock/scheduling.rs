//! Keeps a sandbox from changing the limits and priorities of other processes than its own.

use libc::c_long;
use rustix::io::{Errno, Result};

use super::call::{Answer, Call, number_in};

/// Each call, and the position of the argument that names a process.
pub const CALLS: [(c_long, u8); 7] = [
    (libc::SYS_prlimit64, 0),
    (libc::SYS_sched_setaffinity, 0),
    (libc::SYS_sched_setattr, 0),
    (libc::SYS_sched_setparam, 0),
    (libc::SYS_sched_setscheduler, 0),
    (libc::SYS_setpriority, 1),
    (libc::SYS_ioprio_set, 1),
];
const MOST_ANCESTORS: usize = 1024;

pub fn judge(call: &Call) -> Result<Answer> {
    let (_, position) = CALLS.iter().find(|it| it.0 == call.number).ok_or(Errno::NOSYS)?;
    let parent = |process: &u32| number_in(&format!("/proc/{process}/status"), "PPid:");
    let first = parent(&(call.integer((*position).into()) as u32)).ok_or(Errno::SRCH)?;
    let mut ancestors = std::iter::successors(Some(first), parent).take(MOST_ANCESTORS);
    // The keeper adopts orphans, so the sandbox is exactly its descendants.
    if ancestors.any(|it| it == std::process::id()) {
        Ok(Answer::Proceed)
    } else {
        Err(Errno::PERM)
    }
}
