//! When a keeper stops its sandbox for the room that its files take.
//!
//! A look at the disk's free space costs next to nothing, and a measure of the files a great deal.
//! So the files are measured when enough has left the disk to matter, and otherwise seldom.

mod files;
mod rule;
mod walk;

use std::path::Path;
use std::time::{Duration, Instant};

use bridge_wire::lease::StopCause;
use tokio::time::sleep;

use self::files::Files;
use self::rule::{Disk, Excess, Rule};
use super::backend::Start;
use crate::sandbox::{fate, reserve};

/// With less than this free on the state folder's disk, records need the reserve.
const SCARCE_BYTES: u64 = 1 << 20;
/// How often files are measured in any case, since what others delete can hide their growth.
const ROUTINE: Duration = Duration::from_secs(5);
/// A routine measure also waits this many times as long as the last one took.
const ROUTINE_RESTS: u32 = 20;

/// Resolves when the sandbox must stop, with the reason.
pub async fn reached(start: &Start) -> StopCause {
    reserve::keep(&start.plan.state_dir);
    tokio::select! {
        excess = watch(start) => StopCause::DiskFull { message: excess.to_string() },
        never = tend_reserve(&start.plan.state_dir) => never,
    }
}

/// For a sandbox that has ended, and so can't take the room that is made for its records. If it was
/// stopped for its files, they are kept.
pub fn settle(start: &Start, cause: &StopCause) {
    if is_scarce(&start.plan.state_dir) {
        reserve::spend(&start.plan.state_dir);
    }
    if matches!(cause, StopCause::DiskFull { .. }) {
        // This fails only if the files are being removed already.
        let _ = fate::keep(&start.folder);
    }
}

async fn watch(start: &Start) -> Excess {
    let files = Files::of(start).await;
    let mut rule = Rule::new(start.plan.disk_bytes, start.plan.resumes);
    let mut measured_at = Instant::now();
    let mut took = Duration::ZERO;
    loop {
        if let Some(disk) = files.disk() {
            rule.see(disk);
        }
        let rested = measured_at.elapsed();
        let is_routine = rule.has_stake() && rested >= ROUTINE.max(took * ROUTINE_RESTS);
        if is_routine || rule.is_in_doubt() && rested >= took {
            let began = Instant::now();
            let bytes = files.bytes().await;
            measured_at = Instant::now();
            took = began.elapsed();
            match bytes.map(|bytes| rule.judge(bytes)) {
                Some(Some(excess)) => return excess,
                Some(None) => {}
                None => sleep(Duration::from_secs(1)).await,
            }
        }
        sleep(rule.pause()).await;
    }
}

fn is_scarce(state_dir: &Path) -> bool {
    Disk::at(state_dir).is_some_and(|disk| disk.free < SCARCE_BYTES)
}

/// Something other than a sandbox may fill the disk too.
async fn tend_reserve<T>(state_dir: &Path) -> T {
    loop {
        sleep(ROUTINE).await;
        if is_scarce(state_dir) { reserve::spend(state_dir) } else { reserve::keep(state_dir) }
    }
}
