//! When to try again: exponential back-off with jitter, inside the caller's deadline.

use std::time::Duration;

use bridge_wire::error::ErrorCode;

use super::failure::{Attempt, Failure};
use crate::call::Call;
use crate::platform::{NetError, Severity};

const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(4);
/// An attempt needs at least this long to be worth making.
const ATTEMPT: Duration = Duration::from_millis(250);
/// Shorter trouble is routine on a bad network, and would flood the log.
const WORTH_LOGGING: Duration = Duration::from_secs(1);

/// How long an unbroken run of failures is put up with.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetryLimit {
    /// While there is no sign that a bridge is there at all, so that a wrong URL fails soon.
    pub unproven: Duration,
    pub proven: Duration,
}

impl RetryLimit {
    /// A person is waiting to hear whether the address is right.
    pub const DIAGNOSIS: Self = Self { unproven: Duration::ZERO, proven: Duration::from_secs(20) };
    /// Long enough for a cold start, and for Cloudflare to find an instance.
    pub const FIRST_CONTACT: Self =
        Self { unproven: Duration::from_secs(10), proven: Duration::from_secs(120) };
    /// For a lease that exists. After this long unrenewed it has ended anyway.
    pub const LEASE: Self =
        Self { unproven: Duration::from_secs(900), proven: Duration::from_secs(900) };
    /// For a lease on an older bridge, whose sandbox keeps a command's result for longer than this.
    pub const OLDER_BRIDGE: Self =
        Self { unproven: Duration::from_secs(120), proven: Duration::from_secs(120) };
}

#[derive(Debug, Default)]
pub struct Retry {
    limit: RetryLimit,
    failures: u32,
    failing_since: Option<Duration>,
    proven: bool,
    logged: Option<String>,
    /// The last failure, if the bridge said in it that it was still at work.
    under_way: Option<Failure>,
}

impl Retry {
    pub fn new(limit: RetryLimit) -> Self {
        Self { limit, ..Self::default() }
    }

    /// The bridge answered, so the outage is over. Back-off goes on until there is progress too.
    pub fn reached(&mut self) {
        self.failing_since = None;
        self.proven = true;
        self.under_way = None;
    }

    pub fn progressed(&mut self) {
        self.reached();
        self.failures = 0;
        self.logged = None;
    }

    /// How long to wait after `failure`; none to give up.
    pub fn delay(
        &mut self,
        failure: &Failure,
        now: Duration,
        time_left: Duration,
        random: u64,
    ) -> Option<Duration> {
        self.proven |= match failure {
            Failure::Net(error) => !error.sent_nothing(),
            Failure::Bridge { .. } => true,
            Failure::Foreign(_) | Failure::Malformed(_) => false,
        };
        // Only the call's own deadline ends that wait.
        if failure.awaits_script() {
            self.failing_since = None;
        }
        let limit = if self.proven { self.limit.proven } else { self.limit.unproven };
        let failing_for = now.saturating_sub(*self.failing_since.get_or_insert(now));
        // The bridge holds a request while its sandbox starts, so waiting here only adds to that.
        let longest = if failure.is_under_way() { ATTEMPT } else { LONGEST_DELAY };
        let ceiling = FIRST_DELAY.saturating_mul(1 << self.failures.min(16)).min(longest);
        self.failures = self.failures.saturating_add(1);
        let jittered = ceiling / 2 + ceiling * (random % 512) as u32 / 1024;
        let delay = failure.retry_after().unwrap_or_default().saturating_add(jittered);
        let in_time = delay.saturating_add(ATTEMPT) <= time_left
            && failing_for.saturating_add(delay) <= limit;
        (failure.is_passing() && in_time).then_some(delay)
    }

    /// Waits before the next attempt, or gives `failure` back.
    pub async fn pause(&mut self, call: &Call<'_>, failure: Failure) -> Attempt<()> {
        let now = call.platform.now();
        let Some(delay) = self.delay(&failure, now, call.time_left(), call.platform.random())
        else {
            // The deadline usually falls while the bridge holds a request, which is not its silence.
            let was_cut_short =
                failure == Failure::Net(NetError::Silent) && call.time_left() < ATTEMPT;
            return Err(self.under_way.take().filter(|_| was_cut_short).unwrap_or(failure));
        };
        self.under_way = Some(failure.clone()).filter(Failure::is_under_way);
        let lasting = self.failing_since.is_some_and(|since| now - since >= WORTH_LOGGING);
        // An acquire tells of an install in its own words.
        if (lasting || !matches!(failure, Failure::Net(_))) && !failure.is(ErrorCode::Installing) {
            let error = failure.into_error(call);
            if self.logged.as_ref() != Some(&error.code) {
                call.log(Severity::Info, &format!("{}; waiting to retry", error.message));
                self.logged = Some(error.code);
            }
        }
        call.platform.sleep(delay).await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bridge_wire::error::ErrorBody;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn delays_grow_to_a_cap_and_end_inside_the_deadline() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let deadline = Duration::from_millis(rng.u64(..200_000));
            let mut retry = Retry::new(RetryLimit::LEASE);
            let mut now = Duration::ZERO;
            let mut delays = Vec::new();
            while let Some(delay) =
                retry.delay(&NetError::Cut.into(), now, deadline - now, rng.u64(..))
            {
                now += delay;
                delays.push(delay);
            }
            assert!(now <= deadline && deadline - now < LONGEST_DELAY + ATTEMPT, "seed {seed}");
            assert!(delays.iter().all(|delay| *delay <= LONGEST_DELAY));
            assert!(delays.iter().skip(9).all(|delay| *delay >= LONGEST_DELAY / 2));
        }
    }

    #[test]
    fn retry_after_is_a_floor_and_one_past_the_deadline_gives_up() {
        let busy = |seconds| Failure::Bridge {
            body: ErrorBody::new(ErrorCode::NoCapacity, ""),
            retry_after: Some(Duration::from_secs(seconds)),
        };
        let mut retry = Retry::new(RetryLimit::LEASE);
        assert!(retry.delay(&busy(7), Duration::ZERO, HOUR, 0).unwrap() >= Duration::from_secs(7));
        assert_eq!(retry.delay(&busy(u64::MAX), Duration::ZERO, HOUR, 0), None);
    }

    #[test]
    fn a_refusal_is_final_in_a_probe_unless_the_bridge_has_been_seen() {
        let mut retry = Retry::new(RetryLimit::DIAGNOSIS);
        assert_eq!(retry.delay(&NetError::Refused.into(), Duration::ZERO, HOUR, 0), None);
        retry.reached();
        assert!(retry.delay(&NetError::Refused.into(), Duration::ZERO, HOUR, 0).is_some());
    }
}
