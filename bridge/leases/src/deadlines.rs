//! When a lease ends if nothing more happens.

use bridge_wire::lease::EndReason;

use crate::record::{Record, State};
use crate::sleep::Phase;

/// How long after the last request a runner is believed when it says that it is busy.
const TRUST_MS: u64 = 24 * 3_600_000;
/// A start that no client has asked after for this long is given up.
const UNWANTED_START_MS: u64 = 30_000;
/// How long a backstop leaves the bridge to put a lease to sleep in good order.
const SLEEP_GRACE_MS: u64 = 10_000;
/// How long saves may fail before a spent budget stops a sandbox without one. A sandbox could fail
/// them on purpose, to run on.
const UNSAVED_OVER_BUDGET_MS: u64 = 15 * 60_000;
/// How long past its budget a sandbox runs, with its agent stopped, for the work to be fetched.
const FETCH_GRACE_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    pub at: u64,
    pub reason: EndReason,
    pub cause: Option<&'static str>,
}

/// The deadlines for something outside the bridge to enforce while no bridge runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backstop {
    pub ends_at: Option<u64>,
    pub abandoned_at: Option<u64>,
    /// It also ends `idle_ms` after the later of this and its last command.
    pub active_at: u64,
    pub idle_ms: Option<u64>,
    /// However the sandbox stops, its files are to stay until [`Task::Destroy`](crate::Task::Destroy).
    pub keeps_files: bool,
}

impl Record {
    /// The earliest end that the runner has no say in. A slow start uses up no hold.
    pub fn hard_deadline(&self, start_limit_ms: u64) -> Option<Deadline> {
        let abandoned = self.abandoned_at().filter(|_| !self.saves_files()).map(|at| Deadline {
            at,
            reason: EndReason::Abandoned,
            cause: None,
        });
        self.fixed_deadline(start_limit_ms).into_iter().chain(abandoned).min_by_key(|it| it.at)
    }

    /// When the silence of its holders stops its sandbox, whatever runs there. One that sleeps at
    /// release is only released then.
    fn abandoned_at(&self) -> Option<u64> {
        self.holders.abandoned_at().filter(|_| self.is_awake() && !self.sleeps_at_release())
    }

    /// Whether that time has passed, and its files are yet to be saved.
    pub fn is_abandoned(&self, now: u64) -> bool {
        let has_lapsed = self.holders.abandoned_at().is_some_and(|at| at <= now);
        has_lapsed && !self.sleeps_at_release() && self.sleep.files().is_none()
    }

    /// When its budget leaves it no more time to run.
    pub fn out_of_time_at(&self) -> Option<u64> {
        self.meter.overrun_at(if self.unfetched_by.is_some() { FETCH_GRACE_MS } else { 0 })
    }

    pub fn is_out_of_time(&self, now: u64) -> bool {
        self.out_of_time_at().is_some_and(|at| at <= now)
    }

    fn is_awake(&self) -> bool {
        self.state == State::Running && self.sleep.is_awake()
    }

    /// When a wake that is under way will have taken too long.
    pub fn wake_fails_at(&self, start_limit_ms: u64) -> Option<u64> {
        match self.sleep.phase {
            Phase::Waking { begun_at, .. } => Some(begun_at.saturating_add(start_limit_ms)),
            _ => None,
        }
    }

    /// The earliest end that no renewal puts off once it runs.
    fn fixed_deadline(&self, start_limit_ms: u64) -> Option<Deadline> {
        let starting = self.state == State::Starting;
        let after_creation = |ms: u64| self.created_at.saturating_add(ms);
        let end = |at: Option<u64>, reason, cause| at.map(|at| Deadline { at, reason, cause });
        let lifetime_ends = self.limits.max_lifetime_ms.map(after_creation);
        let too_slow = starting.then(|| after_creation(start_limit_ms));
        let unwanted = starting.then_some(self.last_heard_at + UNWANTED_START_MS);
        let slept_out = self
            .sleep
            .asleep_since()
            .zip(self.limits.max_sleep_ms)
            .map(|(at, ms)| at.saturating_add(ms));
        let unsaved_since = self.sleep.failures.map(|it| it.first_at.max(self.last_active_at));
        let unsaved = unsaved_since.map(|at| at.saturating_add(self.limits.max_idle_ms));
        let overrun = self.out_of_time_at().zip(self.sleep.failures);
        let overrun = overrun.map(|(at, it)| at.max(it.first_at + UNSAVED_OVER_BUDGET_MS));
        // A failure that no later try has repeated ends nothing.
        let still_fails = |at: &u64| self.sleep.retry_at() >= *at;
        let spent =
            self.meter.spent_at().filter(|_| !self.saves_files() && self.sleep.files().is_none());
        let all = [
            end(slept_out, EndReason::Expired, Some("it slept for the bridge's MAX_SLEEP")),
            end(unsaved.filter(still_fails), EndReason::Idle, Some("its files could not be saved")),
            end(
                overrun.filter(still_fails),
                EndReason::Budget,
                Some("its files could not be saved"),
            ),
            end(spent, EndReason::Budget, None),
            end(self.terms.expires_at, EndReason::Expired, None),
            end(lifetime_ends, EndReason::Expired, Some("it reached the bridge's MAX_LIFETIME")),
            end(too_slow, EndReason::Failed, Some("its runner did not answer in time")),
            end(unwanted, EndReason::Failed, Some("its client stopped asking for it")),
        ];
        all.into_iter().flatten().min_by_key(|deadline| deadline.at).filter(|_| self.is_open())
    }

    /// How long it may be idle; none if for ever.
    fn idle_limit(&self) -> Option<u64> {
        let most = self.limits.max_idle_ms;
        match self.terms.keep_alive {
            _ if !self.is_awake() => None,
            true if self.terms.sleeps && self.terms.sleep_after_ms == 0 => Some(most),
            true if !self.terms.sleeps => self.holders.holds().next().is_none().then_some(most),
            _ => Some(self.terms.sleep_after_ms.min(most)),
        }
    }

    /// When it will have been idle for too long, unless its runner says otherwise.
    pub fn idle_at(&self) -> Option<u64> {
        self.idle_limit().map(|ms| self.last_active_at.saturating_add(ms))
    }

    pub fn deadline(&self, start_limit_ms: u64) -> Option<Deadline> {
        let idle = self.idle_at().filter(|_| !self.sleeps_when_idle());
        let idle = idle.map(|at| Deadline { at, reason: EndReason::Idle, cause: None });
        self.hard_deadline(start_limit_ms).into_iter().chain(idle).min_by_key(|it| it.at)
    }

    /// Takes a runner's word for how long ago it last ran a command, as far as that is believed.
    pub fn believe_idle(&mut self, idle_ms: u64, now: u64) {
        let believed = now.saturating_sub(idle_ms).min(self.last_heard_at + TRUST_MS);
        self.last_active_at = self.last_active_at.max(believed);
    }

    /// Whether the runner's word that it is busy no longer counts.
    pub fn is_distrusted(&self, now: u64) -> bool {
        now >= self.last_heard_at + TRUST_MS
    }

    pub fn backstop(&self, start_limit_ms: u64) -> Backstop {
        let grace_if = |sleeps| if sleeps { SLEEP_GRACE_MS } else { 0 };
        let idle_ms =
            self.idle_limit().map(|ms| ms.saturating_add(grace_if(self.sleeps_at_release())));
        let distrusted_at = idle_ms.map(|ms| (self.last_heard_at + TRUST_MS).saturating_add(ms));
        // A hold that ends nothing when it runs out leaves the lease to idle.
        let left_at =
            self.holders.holds().max().map(|at| at.saturating_add(self.limits.max_idle_ms));
        let fixed_at = self.fixed_deadline(start_limit_ms).map(|deadline| deadline.at);
        let spent_at = self
            .out_of_time_at()
            .map(|at| at.max(self.last_heard_at) + grace_if(self.saves_files()));
        // No request is served meanwhile, so nothing else would end a sandbox that is left so.
        let unsettled_at = (!self.sleep.is_awake()).then(|| {
            self.last_active_at
                .saturating_add(self.limits.max_idle_ms)
                .saturating_add(start_limit_ms)
        });
        let ends = [fixed_at, distrusted_at.or(left_at), spent_at, unsettled_at];
        Backstop {
            ends_at: ends.into_iter().flatten().min(),
            abandoned_at: self.abandoned_at(),
            keeps_files: self.state == State::Running
                && (self.saves_files() || !self.sleep.is_awake()),
            active_at: self.last_active_at,
            idle_ms,
        }
    }
}
