//! Whether a sandbox's files take too much room, given their size and the disk's free space.

use std::fmt;
use std::path::Path;
use std::time::Duration;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// What a sandbox that wakes over its limit may add, to give its work back or to delete things.
const SLACK_BYTES: u64 = 64 * MIB;
const HIGHEST_FLOOR_BYTES: u64 = 4 * GIB;
/// A sandbox is to blame if it has taken one part in this many of what the disk has lost.
const BLAME_PARTS: u64 = 8;
/// One that has grown by less is never to blame, so that a full disk lets it give its work back.
const LEAST_BLAMED_BYTES: u64 = MIB / 2;
/// The fastest writer that is allowed for.
const BYTES_PER_MS: u64 = 4 * MIB;
const SHORTEST_PAUSE_MS: u64 = 20;
const LONGEST_PAUSE_MS: u64 = 1_000;

#[derive(Clone, Copy)]
pub struct Disk {
    pub total: u64,
    pub free: u64,
}

impl Disk {
    pub fn at(path: &Path) -> Option<Self> {
        let found = rustix::fs::statvfs(path).ok().filter(|it| it.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
        Some(Self { total: bytes(found.f_blocks), free: bytes(found.f_bavail) })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Excess {
    Limit { size: u64, limit: u64 },
    Floor { growth: u64, free: u64 },
}

impl fmt::Display for Excess {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Limit { size, limit } => write!(
                out,
                "its files took {} MiB, which is over its disk limit of {} MiB; delete some of \
                 them, or give the next lease more with `--disk`",
                size.div_ceil(MIB),
                limit / MIB,
            ),
            Self::Floor { growth, free } => write!(
                out,
                "it was filling this machine's disk, which had {} MiB left after its files grew \
                 by {} MiB; delete some of them, or make room on that disk",
                free / MIB,
                growth.div_ceil(MIB),
            ),
        }
    }
}

#[derive(Default)]
pub struct Rule {
    limit: Option<u64>,
    /// The size at which it woke, for as long as it stays over its limit.
    woke_over: Option<u64>,
    /// None until the files that it woke with have been measured.
    least_size: Option<u64>,
    size: u64,
    /// What has left the disk since the last measure, whoever took it.
    taken: u64,
    disk: Option<Disk>,
    most_free: u64,
    /// What that was at the last measure.
    most_free_then: u64,
}

impl Rule {
    pub fn new(limit: Option<u64>, has_files: bool) -> Self {
        let least_size = (!has_files).then_some(0);
        Self { limit, least_size, ..Self::default() }
    }

    pub fn see(&mut self, disk: Disk) {
        if let Some(before) = self.disk.replace(disk) {
            self.taken = self.taken.saturating_add(before.free.saturating_sub(disk.free));
        }
        self.most_free = self.most_free.max(disk.free);
    }

    /// Takes a measure of the files.
    pub fn judge(&mut self, size: u64) -> Option<Excess> {
        if self.least_size.is_none() && self.limit.is_some_and(|limit| size > limit) {
            self.woke_over = Some(size);
        }
        self.woke_over = self.woke_over.filter(|_| self.limit.is_some_and(|limit| size > limit));
        self.most_free_then = self.most_free;
        self.least_size = Some(self.least_size.unwrap_or(size).min(size));
        self.size = size;
        self.taken = 0;
        self.excess(size)
    }

    /// Whether only a measure can show that the sandbox may go on.
    pub fn is_in_doubt(&self) -> bool {
        // What it deletes and then writes again is growth too.
        let freed = self.most_free - self.most_free_then;
        let may_have_shrunk = self.size > 0 && freed > self.size / BLAME_PARTS;
        self.least_size.is_none() || may_have_shrunk || self.excess(self.likely_most()).is_some()
    }

    /// Whether any size could stop the sandbox now.
    pub fn has_stake(&self) -> bool {
        self.excess(u64::MAX).is_some()
    }

    /// How long the next look at the disk can wait.
    pub fn pause(&self) -> Duration {
        let to_limit = self.allowed().map(|it| it.saturating_sub(self.likely_most()));
        let to_floor = self.disk.map(|disk| disk.free.saturating_sub(self.floor(disk)));
        let room = to_limit.into_iter().chain(to_floor).min().unwrap_or(u64::MAX);
        Duration::from_millis((room / BYTES_PER_MS).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS))
    }

    fn likely_most(&self) -> u64 {
        self.size.saturating_add(self.taken)
    }

    fn allowed(&self) -> Option<u64> {
        self.woke_over.map(|size| size.saturating_add(SLACK_BYTES)).or(self.limit)
    }

    /// A sandbox that starts on a disk that is nearly full may still take half of what is left.
    fn floor(&self, disk: Disk) -> u64 {
        (disk.total / 20).min(HIGHEST_FLOOR_BYTES).min(self.most_free / 2)
    }

    fn excess(&self, size: u64) -> Option<Excess> {
        if self.allowed().is_some_and(|allowed| size > allowed) {
            return self.limit.map(|limit| Excess::Limit { size, limit });
        }
        let Disk { free, .. } = self.disk.filter(|disk| disk.free < self.floor(*disk))?;
        let growth = size.saturating_sub(self.least_size?);
        let is_to_blame =
            growth >= (self.most_free - free).div_ceil(BLAME_PARTS).max(LEAST_BLAMED_BYTES);
        is_to_blame.then_some(Excess::Floor { growth, free })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_free(free: u64) -> Disk {
        Disk { total: 1_000 * GIB, free }
    }

    #[test]
    fn files_are_measured_only_once_enough_has_left_the_disk_to_pass_the_limit() {
        let mut rule = Rule::new(Some(GIB), false);
        rule.see(with_free(100 * GIB));
        let at_ease = rule.pause();
        rule.see(with_free(99 * GIB));
        assert!(!rule.is_in_doubt() && rule.pause() < at_ease);
        rule.see(with_free(98 * GIB));
        assert!(rule.is_in_doubt());
        assert_eq!(rule.judge(GIB), None);
        assert!(!rule.is_in_doubt());
        assert_eq!(rule.judge(GIB + 1), Some(Excess::Limit { size: GIB + 1, limit: GIB }));
    }

    #[test]
    fn only_a_sandbox_that_wakes_over_its_limit_gets_slack() {
        let mut over = Rule::new(Some(GIB), true);
        assert!(over.is_in_doubt());
        assert_eq!(over.judge(2 * GIB), None);
        assert_eq!(over.judge(2 * GIB + SLACK_BYTES), None);
        assert!(over.judge(2 * GIB + SLACK_BYTES + 1).is_some());
        let mut under = Rule::new(Some(GIB), true);
        assert_eq!(under.judge(GIB), None);
        assert!(under.judge(GIB + 1).is_some());
    }

    #[test]
    fn below_the_floor_only_a_sandbox_that_took_its_share_is_stopped() {
        let mut rule = Rule::new(None, true);
        rule.see(with_free(83 * GIB));
        assert_eq!(rule.judge(50 * GIB), None);
        rule.see(with_free(4 * GIB));
        assert!(!rule.has_stake() && !rule.is_in_doubt());
        rule.see(with_free(3 * GIB));
        assert!(rule.is_in_doubt());
        assert_eq!(rule.judge(60 * GIB - 1), None);
        assert_eq!(rule.judge(60 * GIB), Some(Excess::Floor { growth: 10 * GIB, free: 3 * GIB }));
    }

    #[test]
    fn a_sandbox_that_wakes_full_and_deletes_its_files_is_stopped_when_it_fills_up_again() {
        let mut rule = Rule::new(None, true);
        rule.see(with_free(GIB));
        assert_eq!(rule.judge(50 * GIB), None);
        rule.see(with_free(51 * GIB));
        assert!(rule.is_in_doubt());
        assert_eq!(rule.judge(0), None);
        rule.see(with_free(3 * GIB));
        assert!(rule.is_in_doubt() && rule.judge(48 * GIB).is_some());

        let mut limited = Rule::new(Some(GIB), true);
        assert_eq!([limited.judge(2 * GIB), limited.judge(0)], [None, None]);
        assert!(limited.judge(GIB + 1).is_some());
    }

    #[test]
    fn a_sandbox_that_starts_on_a_full_disk_may_take_half_of_what_is_left() {
        let mut rule = Rule::new(None, false);
        rule.see(with_free(100 * MIB));
        rule.see(with_free(50 * MIB));
        assert_eq!(rule.judge(50 * MIB), None);
        rule.see(with_free(49 * MIB));
        assert!(rule.judge(51 * MIB).is_some());
    }
}
