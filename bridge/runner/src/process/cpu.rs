//! The CPU time that the sandbox has used.

use std::sync::Mutex;
use std::time::Instant;

use super::tree;
use crate::lock::lock;

/// A reading stands for this many times as long as it took, so that no rate of requests makes the
/// runner spend more than a twentieth of its time on a machine's long list of processes.
const REST: u32 = 20;

pub fn cpu_ms() -> u64 {
    static LATEST: Mutex<(u64, Option<Instant>)> = Mutex::new((0, None));
    let (used_ms, stands_until) = &mut *lock(&LATEST);
    let began = Instant::now();
    if stands_until.is_none_or(|until| until <= began) {
        let read = tree::cpu_ticks() * 1000 / rustix::param::clock_ticks_per_second();
        // A process that is reaped while the list is read is missed that once.
        *used_ms = read.max(*used_ms);
        *stands_until = Some(began + began.elapsed() * REST);
    }
    *used_ms
}
