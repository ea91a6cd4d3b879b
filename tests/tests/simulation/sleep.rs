//! Runs that write to one lease while it sleeps, wakes and is copied, with the bridge crashing at any
//! step. No acknowledged write is lost, no command runs twice, and nothing is left running.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use bridge_wire::lease::LeaseState;
use plugin::call::Call;
use plugin::error::{Error, Kind};
use plugin::types::lease::Lease;
use plugin::wit::{Disposal, LeaseRequest, Status};
use plugin::{commands, forks, leases, runs, sleeping, snapshots};
use serde_json::{Value, json};

use crate::bridge::SLOWEST;
use crate::console::Scripted;
use crate::host::{call, name};
use crate::network::{LONGEST_DELAY, Network};
use crate::program::{Program, Step};
use crate::world::{LIMITS, World, sleep};

pub const OUTCOMES: &[&str] = &[
    "woke",
    "a save failed",
    "too busy to sleep",
    "an old id was refused",
    "slept while held",
    "slept by hand",
    "forked",
    "started from a snapshot",
    "an empty restore took no command",
    "crash in Saving",
    "crash in Reopening",
    "crash in Stopping",
    "crash in Asleep",
    "crash in Waking",
];

struct Run<'a> {
    world: &'a Rc<World>,
    config: &'a Value,
    /// The programs whose end a client has been told of.
    acknowledged: &'a RefCell<BTreeSet<usize>>,
    index: u64,
}

pub async fn scenario(world: &Rc<World>) {
    world.crashes_one_step_in.set(world.one_of(&[0, 10, 30]));
    let mut config = json!({
        "bridgeBaseUrl": "http://localhost",
        "bridgeAuthToken": "token",
        "reuseLease": true,
        "whenIdle": "sleep",
        "sleepAfter": world.one_of(&["3s", "20s"]),
    });
    if world.one_in(5) {
        config["setupScript"] = "make".into();
    }
    let acknowledged = &RefCell::default();
    let runs = (0..world.pick(1..=3))
        .map(|index| Run { world, config: &config, acknowledged, index }.live());
    let leases = futures_util::future::join_all(runs).await;

    sleep(world.weather.get().calm_at + LONGEST_DELAY + LIMITS.hold_ms + 10 * SLOWEST).await;
    assert!(world.sandboxes.borrow().is_empty(), "a sandbox was left running");
    for program in world.programs.borrow().iter() {
        assert!(program.truth.borrow().runs <= 1, "a command ran twice");
    }
    let Some(lease) = leases.into_iter().flatten().next() else { return };
    world.storage.forgets.set(world.one_in(10));
    let last = Run { world, config: &config, acknowledged, index: 9 };
    match last.write(&lease).await {
        Err(error) if world.storage.forgets.get() => {
            assert!(error.kind != Kind::LeaseLost && world.is_running(&name(&lease)));
            world.reach("an empty restore took no command");
        }
        result => assert!(result.is_ok() && !world.storage.forgets.get(), "{result:?}"),
    }
    // Every sleeper expires, the forks that nobody heard of too.
    _ = call(world, &config, async |it| snapshots::delete(it, "kept").await).await;
    sleep(LIMITS.max_sleep_ms.unwrap() + LIMITS.hold_ms).await;
    let slots = world.bridge.slots.borrow().len();
    let kept = world.storage.kept.borrow().len();
    let setups = usize::from(world.setups.get() > 0);
    assert_eq!((slots, kept), (setups, setups), "a slot or saved files were left behind");
    world.check_usage();
}

impl Run<'_> {
    async fn pause(&self) {
        sleep(self.world.pick(..self.world.one_of(&[100, 5_000, 40_000]))).await;
    }

    /// For a call that may be refused on any network, as busy or for want of a slot.
    async fn attempt<T>(
        &self,
        act: impl AsyncFnOnce(&Call) -> Result<T, Error>,
    ) -> Result<T, Error> {
        Network::new(self.world).call(self.config, 326_000, act).await
    }

    fn request(&self) -> LeaseRequest {
        LeaseRequest { run_id: format!("run-{}", self.index), ..LeaseRequest::default() }
    }

    async fn live(self) -> Option<Lease> {
        let world = self.world;
        let config = self.config;
        self.pause().await;
        let mut lease =
            self.attempt(async |it| runs::acquire(it, &self.request()).await).await.ok()?.lease;
        for _ in 0..world.pick(2..8) {
            let result = match world.pick(..10) {
                0 => {
                    let force = world.one_in(2);
                    let slept = self.attempt(async |it| sleeping::sleep(it, &lease, force).await);
                    slept.await.map(|()| world.reach("slept by hand"))
                }
                1 => self.copy(&lease).await,
                2 => {
                    let release =
                        async |it: &Call| leases::finish(it, &lease, Disposal::Release).await;
                    _ = call(world, config, release).await;
                    self.pause().await;
                    let resumed = self.attempt(async |it| {
                        leases::resume(it, &lease, &LeaseRequest::default()).await
                    });
                    resumed.await.map(|grant| lease = grant.lease)
                }
                _ => self.write(&lease).await,
            };
            assert!(!result.is_err_and(|it| it.kind == Kind::LeaseLost), "the lease was lost");
            self.pause().await;
            if world
                .record(&name(&lease))
                .is_some_and(|it| it.state == LeaseState::Asleep && it.held_until.is_some())
            {
                world.reach("slept while held");
            }
        }
        Some(lease)
    }

    async fn write(&self, lease: &Lease) -> Result<(), Error> {
        let world = self.world;
        let (program, command) =
            Program::install(world, vec![Step::Sleep(world.pick(..4_000))], 60_000);
        let index = world.programs.borrow().len() - 1;
        program.needs.replace(self.acknowledged.borrow().clone());
        let console = Scripted::new(world);
        let status =
            self.attempt(async |it| commands::execute(it, lease, command, &console).await).await?;
        if matches!(status, Status::Exited(_)) {
            self.acknowledged.borrow_mut().insert(index);
        }
        Ok(())
    }

    /// A fork, or a lease from a snapshot, has all that was acknowledged before it was asked for.
    async fn copy(&self, lease: &Lease) -> Result<(), Error> {
        let world = self.world;
        let before = self.acknowledged.borrow().clone();
        let (copies, outcome) = if world.one_in(2) {
            let count = world.pick(1..=2) as u32;
            (
                self.attempt(async |it| forks::fork(it, lease, &self.request(), count).await).await,
                "forked",
            )
        } else {
            self.attempt(async |it| snapshots::create(it, lease, "kept").await).await?;
            let mut config = self.config.clone();
            config["snapshot"] = "kept".into();
            config["reuseLease"] = false.into();
            config["setupScript"] = Value::Null;
            let run = Run { config: &config, ..*self };
            let grant = run.attempt(async |it| runs::acquire(it, &self.request()).await).await;
            (grant.map(|grant| vec![grant]), "started from a snapshot")
        };
        for grant in copies.into_iter().flatten() {
            let own = Run { acknowledged: &RefCell::new(before.clone()), ..*self };
            if own.write(&grant.lease).await.is_ok() {
                world.reach(outcome);
            }
            _ = self
                .attempt(async |it| leases::finish(it, &grant.lease, Disposal::Destroy).await)
                .await;
        }
        Ok(())
    }
}
