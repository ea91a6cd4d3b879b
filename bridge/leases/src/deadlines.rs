//! When a lease ends if nothing more happens.

use bridge_wire::lease::LeaseState;

use crate::record::{EndReason, Record};

/// How long after the last request a runner is believed when it says that it is busy.
const TRUST_MS: u64 = 24 * 3_600_000;
/// A start that no client has asked after for this long is given up.
const UNWANTED_START_MS: u64 = 30_000;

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
        let abandoned = self.holders.abandoned_at().filter(|_| self.state == LeaseState::Running);
        let abandoned =
            abandoned.map(|at| Deadline { at, reason: EndReason::Abandoned, cause: None });
        self.fixed_deadline(start_limit_ms).into_iter().chain(abandoned).min_by_key(|it| it.at)
    }

    /// The earliest end that no renewal puts off once it runs.
    fn fixed_deadline(&self, start_limit_ms: u64) -> Option<Deadline> {
        let starting = self.state == LeaseState::Starting;
        let after_creation = |ms: u64| self.created_at.saturating_add(ms);
        let end = |at: Option<u64>, reason, cause| at.map(|at| Deadline { at, reason, cause });
        let lifetime_ends = self.limits.max_lifetime_ms.map(after_creation);
        let too_slow = starting.then(|| after_creation(start_limit_ms));
        let unwanted = starting.then_some(self.last_heard_at + UNWANTED_START_MS);
        let all = [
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
            _ if self.state != LeaseState::Running => None,
            true => self.holders.holds().next().is_none().then_some(most),
            false => Some(self.terms.sleep_after_ms.min(most)),
        }
    }

    /// When it will have been idle for too long, unless its runner says otherwise.
    pub fn idle_at(&self) -> Option<u64> {
        self.idle_limit().map(|ms| self.last_active_at.saturating_add(ms))
    }

    pub fn deadline(&self, start_limit_ms: u64) -> Option<Deadline> {
        let idle = self.idle_at().map(|at| Deadline { at, reason: EndReason::Idle, cause: None });
        self.hard_deadline(start_limit_ms).into_iter().chain(idle).min_by_key(|it| it.at)
    }

    /// Takes a runner's word for how long ago it last ran a command, as far as that is believed.
    pub fn believe_idle(&mut self, idle_ms: u64, now: u64) {
        let believed = now.saturating_sub(idle_ms).min(self.last_heard_at + TRUST_MS);
        self.last_active_at = self.last_active_at.max(believed);
    }

    pub fn backstop(&self, start_limit_ms: u64) -> Backstop {
        let idle_ms = self.idle_limit();
        let distrusted_at = idle_ms.map(|ms| (self.last_heard_at + TRUST_MS).saturating_add(ms));
        // A hold that ends nothing when it runs out leaves the lease to idle.
        let left_at =
            self.holders.holds().max().map(|at| at.saturating_add(self.limits.max_idle_ms));
        let fixed_at = self.fixed_deadline(start_limit_ms).map(|deadline| deadline.at);
        Backstop {
            ends_at: fixed_at.into_iter().chain(distrusted_at.or(left_at)).min(),
            abandoned_at: self.holders.abandoned_at().filter(|_| self.state == LeaseState::Running),
            active_at: self.last_active_at,
            idle_ms,
        }
    }
}
