//! All that exists in one schedule.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::Duration;

use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::Limits;
use fastrand::Rng;
use futures_lite::FutureExt;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::bridge::Bridge;
use crate::files::Storage;
use crate::program::Program;
use crate::runner::Sandbox;
use crate::weather::Weather;

pub const LIMITS: Limits = Limits {
    max_history_bytes: 1 << 20,
    max_leases: 4,
    max_idle_ms: 3_600_000,
    hold_ms: 900_000,
    max_lifetime_ms: None,
    max_sleepers: 20,
    max_sleep_ms: Some(4 * 3_600_000),
    max_daily_nano_usd: None,
};

pub type Name = (LeaseId, Generation);

pub struct World {
    pub rng: RefCell<Rng>,
    pub weather: Cell<Weather>,
    pub bridge: Bridge,
    /// Connections don't outlive a change of this.
    pub restarts: Cell<u32>,
    pub down_until: Cell<u64>,
    /// How often, in bad weather, the bridge crashes as a task begins or ends; 0 for never.
    pub crashes_one_step_in: Cell<u64>,
    pub storage: Storage,
    /// The content of each step that a runner has been told is stored.
    pub acknowledged_steps: RefCell<Vec<Vec<u8>>>,
    /// How many times a set-up script has been started.
    pub setups: Cell<u32>,
    /// How long the sandboxes that have gone had run, and how many they were.
    pub billed: Cell<(u64, u64)>,
    /// Those that cost money now.
    pub sandboxes: RefCell<BTreeMap<Name, Rc<Sandbox>>>,
    /// Each sandbox that there has been, and the run that it was started for.
    pub starts: RefCell<Vec<(Name, String)>>,
    /// A command's one argument is an index into these.
    pub programs: RefCell<Vec<Rc<Program>>>,
    /// How long the host has been slow to take output, which no deadline counts.
    pub stalled: Cell<u64>,
    pub reached: RefCell<BTreeSet<&'static str>>,
    pub has_panicked: Cell<bool>,
    began: Instant,
    is_traced: bool,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Rc<Self> {
        let mut rng = Rng::with_seed(seed);
        Rc::new(Self {
            weather: Weather::new(&mut rng).into(),
            rng: rng.into(),
            bridge: Bridge::default(),
            restarts: Cell::new(0),
            down_until: Cell::new(0),
            crashes_one_step_in: Cell::new(0),
            storage: Storage::default(),
            acknowledged_steps: RefCell::default(),
            setups: Cell::new(0),
            billed: Cell::default(),
            sandboxes: RefCell::default(),
            starts: RefCell::default(),
            programs: RefCell::default(),
            stalled: Cell::new(0),
            reached: RefCell::default(),
            has_panicked: Cell::new(false),
            began: Instant::now(),
            is_traced,
        })
    }

    /// In milliseconds, like every time here.
    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    pub fn sandbox(&self, name: &Name) -> Option<Rc<Sandbox>> {
        self.sandboxes.borrow().get(name).cloned()
    }

    pub fn runs(&self, name: &Name, program: &Rc<Program>) -> bool {
        self.sandbox(name).is_some_and(|sandbox| sandbox.runs(program))
    }

    pub fn pick(&self, range: impl RangeBounds<u64>) -> u64 {
        self.rng.borrow_mut().u64(range)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.pick(..times) == 0
    }

    pub fn one_of<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.pick(..choices.len() as u64) as usize]
    }

    pub fn bytes(&self, count: impl RangeBounds<u64>) -> Vec<u8> {
        let mut bytes = vec![0; self.pick(count) as usize];
        self.rng.borrow_mut().fill(&mut bytes);
        bytes
    }

    pub fn reach(&self, outcome: &'static str) {
        self.trace(format_args!("{outcome}"));
        self.reached.borrow_mut().insert(outcome);
    }

    pub fn trace(&self, event: std::fmt::Arguments) {
        if self.is_traced {
            eprintln!("{:>8} {event}", self.now());
        }
    }

    /// Runs a task whose panic fails the schedule.
    pub fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let world = self.clone();
        tokio::task::spawn_local(async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() {
                world.has_panicked.set(true);
            }
        });
    }
}

pub async fn sleep(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

pub async fn within<T>(ms: u64, future: impl Future<Output = T>) -> Option<T> {
    tokio::time::timeout(Duration::from_millis(ms), future).await.ok()
}

/// Waits until `check` finds something, looking again whenever `changed` is told.
pub async fn until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        match check() {
            Some(found) => return found,
            None => changed.notified().await,
        }
    }
}
