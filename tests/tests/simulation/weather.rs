//! Which faults a schedule has, how often, and until when.

use std::rc::Rc;

use fastrand::Rng;

use crate::world::{World, sleep};

/// What may befall one request. A lost or cut message is followed by a close or by silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Refused,
    RequestLost,
    RequestCut,
    /// It arrives after its sender has given up on it.
    RequestLate,
    /// A copy arrives later.
    Repeated,
    ReplyLost,
    ReplyCut,
    /// The reply comes a few bytes at a time, with long pauses.
    Trickle,
    /// A stream ends cleanly without its exit record.
    LastEventDropped,
    /// The edge answers with a 5xx or a 429, before or after the bridge has had the request.
    EdgePage,
    /// Something that is no bridge answers: a 404, a web page, or `{}`.
    Stranger,
}

use Fault::*;

const FAULTS: [Fault; 11] = [
    Refused,
    RequestLost,
    RequestCut,
    RequestLate,
    Repeated,
    ReplyLost,
    ReplyCut,
    Trickle,
    LastEventDropped,
    EdgePage,
    Stranger,
];

#[derive(Clone, Copy, Debug)]
pub struct Weather {
    /// Each schedule has only some of the faults, so that one kind can come many times in a row.
    pub faults: [bool; FAULTS.len()],
    pub percent: u64,
    pub has_restarts: bool,
    /// Whether a bridge's own requests fail too: to a runner, the register or the container engine.
    pub has_platform_faults: bool,
    pub calm_at: u64,
    pub latency: u64,
}

impl Weather {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            faults: FAULTS.map(|fault| rng.u8(..if fault == Stranger { 12 } else { 2 }) == 0),
            percent: [10, 30, 60, 90, 100][rng.usize(..5)],
            has_restarts: rng.u8(..3) == 0,
            has_platform_faults: rng.u8(..4) == 0,
            calm_at: [2_000, 20_000, 60_000, 200_000][rng.usize(..4)],
            latency: [1, 20, 100][rng.usize(..3)],
        }
    }
}

impl World {
    pub fn is_calm(&self) -> bool {
        self.now() >= self.weather.get().calm_at
    }

    pub fn next_fault(&self) -> Option<Fault> {
        let Weather { faults, percent, .. } = self.weather.get();
        let possible: Vec<_> = FAULTS.into_iter().filter(|it| faults[*it as usize]).collect();
        let strikes = !self.is_calm() && !possible.is_empty() && self.pick(..100) < percent;
        strikes.then(|| self.one_of(&possible))
    }

    pub fn platform_fails(&self) -> bool {
        self.weather.get().has_platform_faults && !self.is_calm() && self.one_in(4)
    }

    pub fn restart_bridge(&self) {
        self.reach("restart");
        self.restarts.set(self.restarts.get() + 1);
        self.down_until.set(self.now() + self.pick(..2_000));
        self.bridge.restart();
        self.sandboxes.borrow().values().for_each(|sandbox| sandbox.changed.notify_waiters());
    }

    /// The time that a message takes, one way.
    pub async fn travel(&self) {
        sleep(self.pick(..=self.weather.get().latency)).await;
    }
}

pub async fn restart_bridge_now_and_then(world: Rc<World>) {
    while world.weather.get().has_restarts {
        sleep(world.pick(..world.one_of(&[300, 3_000, 30_000]))).await;
        if world.is_calm() {
            return;
        }
        world.restart_bridge();
    }
}
