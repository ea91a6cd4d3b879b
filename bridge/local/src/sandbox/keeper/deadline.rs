//! When a keeper ends its sandbox by itself, as it must while no bridge is there to.

use std::time::Duration;

use bridge_wire::lease::StopCause;
use bridge_wire::runner::SILENCE_GRACE_MS;

use crate::sandbox::client::{Client, within};
use crate::sandbox::expiry::{Expiry, ExpiryFile, now_ms};

/// How far behind its bridge a keeper acts, so that a running bridge always decides.
const GRACE_MS: u64 = 3_000;
/// Code in the sandbox can drag an answer out.
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

pub fn platform(message: &str) -> StopCause {
    StopCause::Platform { message: message.into() }
}

fn has_passed(time: u64, now: u64) -> bool {
    time.saturating_add(GRACE_MS) <= now
}

/// Whether the end that no activity puts off has come.
pub fn is_over(expiry: Expiry) -> bool {
    has_passed(expiry.ends_at.min(expiry.held_until), now_ms())
}

/// Resolves when the sandbox is due to end, with the reason.
pub async fn reached(file: &ExpiryFile, runner: &Client) -> StopCause {
    let mut idleness = Idleness::default();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if file.is_removed() {
            return platform("its folder was removed");
        }
        let Ok(expiry) = file.read() else { continue };
        if is_over(expiry) {
            return platform("its keeper ended it at its deadline");
        }
        if !has_passed(expiry.active_at.saturating_add(expiry.idle_ms), now_ms()) {
            idleness = Idleness::default();
            continue;
        }
        let answer = within(ANSWER_LIMIT, runner.status()).await.ok().map(|it| it.idle_ms);
        if let Some(reason) = idleness.judge(answer, expiry.idle_ms, now_ms()) {
            return reason;
        }
    }
}

/// What the runner has said since the idle deadline passed.
#[derive(Default)]
struct Idleness {
    silent_since: Option<u64>,
}

impl Idleness {
    fn judge(&mut self, idle_ms: Option<u64>, limit_ms: u64, now: u64) -> Option<StopCause> {
        let Some(idle_ms) = idle_ms else {
            let silence = now.saturating_sub(*self.silent_since.get_or_insert(now));
            return (silence >= SILENCE_GRACE_MS)
                .then(|| platform("its keeper ended it because its runner had stopped answering"));
        };
        self.silent_since = None;
        has_passed(limit_ms, idle_ms).then_some(StopCause::Idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_runner_is_spared_for_the_grace_from_its_last_answer() {
        let mut idleness = Idleness::default();
        let mut ends = |answer, now| idleness.judge(answer, 1_000, now).is_some();
        assert!(!ends(None, 0) && !ends(None, SILENCE_GRACE_MS - 1));
        assert!(!ends(Some(0), SILENCE_GRACE_MS));
        assert!(!ends(None, SILENCE_GRACE_MS + 1) && !ends(None, 2 * SILENCE_GRACE_MS));
        assert!(ends(None, 2 * SILENCE_GRACE_MS + 1));
        assert!(!ends(Some(999 + GRACE_MS), 0) && ends(Some(1_000 + GRACE_MS), 0));
    }
}
