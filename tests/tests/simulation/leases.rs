//! A few runs of one environment, one after another, in bad weather and with late calls.

use std::rc::Rc;

use plugin::error::{Error, Kind};
use plugin::types::lease::Lease;
use plugin::wit::{Disposal, Ending, LeaseRequest};
use plugin::{commands, leases, runs};
use serde_json::{Value, json};

use crate::bridge::SLOWEST;
use crate::console::Scripted;
use crate::host::{self, name};
use crate::network::LONGEST_DELAY;
use crate::program::{Program, Step};
use crate::weather::Fault;
use crate::world::{LIMITS, Name, World, sleep};

pub const OUTCOMES: &[&str] = &[
    "acquired",
    "joined",
    "resumed",
    "resume found it lost",
    "acquire failed",
    "destroyed",
    "stopped",
    "no receipt",
    "abandoned",
    "expired",
    "late call",
    "restart",
];

/// How long a detached command runs: longer than a hold.
const JOB: u64 = 2_000_000;

struct Host {
    world: Rc<World>,
    config: Value,
    /// The leases for which a destroy has given a receipt.
    destroyed: Vec<Lease>,
    kept: Option<Lease>,
    /// For each run that was given a lease, that lease.
    grants: Vec<(String, Name)>,
}

pub async fn scenario(world: &Rc<World>) {
    world.spawn(crate::weather::restart_bridge_now_and_then(world.clone()));
    let reuse = world.one_in(2);
    let config = json!({
        "bridgeBaseUrl": "http://localhost",
        "bridgeAuthToken": "token",
        "reuseLease": reuse,
        "keepAlive": reuse || world.one_in(2),
    });
    let mut host = Host {
        world: world.clone(),
        config,
        destroyed: Vec::new(),
        kept: None,
        grants: Vec::new(),
    };
    for run in 0..world.pick(1..=4) {
        host.run(format!("run-{run}")).await;
    }
    sleep(LONGEST_DELAY + JOB + LIMITS.max_idle_ms + 6 * SLOWEST).await;
    assert!(world.sandboxes.borrow().is_empty(), "a sandbox outlived every deadline");
    sleep(LIMITS.max_sleep_ms.unwrap()).await;
    assert!(world.bridge.slots.borrow().is_empty(), "a slot was never freed");

    let starts = world.starts.borrow();
    for (index, (sandbox, run)) in starts.iter().enumerate() {
        assert!(starts[..index].iter().all(|it| it.0 != *sandbox), "a generation started twice");
        // When something else answers for the bridge, the plugin destroys its lease and begins again.
        if world.weather.get().faults[Fault::Stranger as usize] {
            continue;
        }
        let is_second = starts[..index].iter().any(|earlier| earlier.1 == *run);
        assert!(!is_second, "{run} started a second sandbox");
        let is_unused = host.grants.iter().any(|grant| grant.0 == *run && grant.1 != *sandbox);
        assert!(!is_unused, "{run} started a sandbox besides the one that it was given");
    }
}

impl Host {
    async fn call<T>(
        &self,
        act: impl AsyncFnOnce(&plugin::call::Call) -> Result<T, Error>,
    ) -> Result<T, Error> {
        host::call(&self.world, &self.config, act).await
    }

    fn is_alive(&self, lease: &Lease) -> bool {
        self.world.is_running(&name(lease))
    }

    async fn run(&mut self, run: String) {
        let world = self.world.clone();
        let expires_at = world.one_in(6).then(|| world.now() + 600_000);
        let Some(lease) = self.obtain(run.clone(), expires_at).await else { return };
        let sandbox = world.sandboxes.borrow()[&name(&lease)].clone();
        let began = world.now();
        let mut job = None;
        if world.one_in(2) {
            let (program, command) = Program::install(&world, vec![Step::Sleep(JOB)], 2 * JOB);
            let id = format!("job-of-{run}");
            let start = self.call(async |call| commands::start(call, &lease, &id, command).await);
            job = start.await.ok().map(|()| program);
        }
        self.call_late().await;
        if let Some(at) = expires_at {
            world.reach("expired");
            _ = self.call(async |call| leases::renew(call, &lease).await).await;
            sleep((at + SLOWEST).saturating_sub(world.now())).await;
            assert!(sandbox.is_wiped.get(), "it outlived expiresAt");
            return;
        }
        for _ in 0..world.one_of(&[0, 0, 0, 7]) {
            let next = self.call(async |call| leases::renew(call, &lease).await).await;
            sleep(next.map_or(5_000, |ms| ms.expect("the lease is no longer held"))).await;
        }
        assert!(self.is_alive(&lease), "a held lease was ended");
        let job = job.filter(|_| world.now() < began + JOB);
        assert!(
            job.as_ref().is_none_or(|job| sandbox.runs(job)),
            "an earlier run's release stopped it"
        );
        if world.one_in(8) {
            sandbox.wipe(world.one_in(2));
        }
        if world.one_in(8) {
            world.reach("abandoned");
            sleep(LONGEST_DELAY + LIMITS.hold_ms + 3 * SLOWEST).await;
            assert!(!world.sandboxes.borrow().contains_key(&name(&lease)), "it outlived its hold");
            return;
        }
        self.end(lease, job).await;
    }

    async fn obtain(&mut self, run: String, expires_at: Option<u64>) -> Option<Lease> {
        let world = self.world.clone();
        if let Some(lease) = self.kept.take().filter(|_| expires_at.is_none() && world.one_in(2)) {
            // A lease that was kept sleeps, so it is lost only once it has slept for too long.
            if world.one_in(4) {
                sleep(2 * LIMITS.max_sleep_ms.unwrap()).await;
            }
            let sandbox = world.sandboxes.borrow().get(&name(&lease)).cloned();
            let is_intact = sandbox.is_some_and(|sandbox| !sandbox.is_wiped.get());
            match self
                .call(async |call| leases::resume(call, &lease, &LeaseRequest::default()).await)
                .await
            {
                Ok(grant) => {
                    world.reach("resumed");
                    let has_slept =
                        world.record(&name(&lease)).is_some_and(|it| it.saved.is_some());
                    let is_wiped = world.sandbox(&name(&lease)).is_some_and(|it| it.is_wiped.get());
                    assert!(
                        is_intact || has_slept && !is_wiped,
                        "another sandbox was passed off as the old one"
                    );
                    return Some(grant.lease);
                }
                Err(error) if error.kind == Kind::LeaseLost => {
                    world.reach("resume found it lost");
                    assert!(!self.is_alive(&lease), "a live lease was called lost");
                }
                Err(_) => {}
            }
        }
        let request = LeaseRequest { run_id: run.clone(), expires_at, ..LeaseRequest::default() };
        let Ok(grant) = self.call(async |call| runs::acquire(call, &request).await).await else {
            world.reach("acquire failed");
            return None;
        };
        world.reach(if grant.lease.resumed { "joined" } else { "acquired" });
        assert_eq!(grant.expires_at, expires_at);
        assert!(self.is_alive(&grant.lease) && grant.renew_in_ms.is_some());
        self.grants.push((run, name(&grant.lease)));
        Some(grant.lease)
    }

    /// Calls on leases that are over. Their successor may have the same id.
    async fn call_late(&self) {
        for lease in &self.destroyed {
            self.world.reach("late call");
            let (program, command) = Program::install(&self.world, Vec::new(), 1_000);
            let console = Scripted::new(&self.world);
            let which = self.world.pick(..4);
            let has_revived = self.call(async |call| match which {
                0 => leases::finish(call, lease, Disposal::Destroy).await.map(|_| false),
                1 => leases::finish(call, lease, Disposal::Cancel)
                    .await
                    .map(|it| it != Ending::Destroyed),
                2 => leases::resume(call, lease, &LeaseRequest::default()).await.map(|_| true),
                _ => commands::execute(call, lease, command, &console).await.map(|_| true),
            });
            assert_ne!(has_revived.await, Ok(true), "a destroyed lease answered");
            assert_eq!(program.truth.borrow().runs, 0);
        }
    }

    async fn end(&mut self, lease: Lease, job: Option<Rc<Program>>) {
        let world = self.world.clone();
        let which = self.world.pick(..3);
        let ending = self.call(async |call| match which {
            0 => leases::finish(call, &lease, Disposal::Destroy).await,
            1 => leases::finish(call, &lease, Disposal::Cancel).await,
            _ => leases::finish(call, &lease, Disposal::Release).await,
        });
        let ending = ending.await;
        let sandbox = world.sandboxes.borrow().get(&name(&lease)).cloned();
        match ending {
            Ok(Ending::Destroyed) => {
                world.reach("destroyed");
                assert!(sandbox.is_none(), "a receipt came before the end");
                self.destroyed.push(lease);
            }
            Ok(Ending::Stopped) => {
                world.reach("stopped");
                let runs_on = job.is_some_and(|job| world.runs(&name(&lease), &job));
                assert!(!runs_on, "a receipt came before the stop");
                self.kept = Some(lease);
            }
            Ok(ending) => panic!("a run's own commands are always stopped, and not {ending:?}"),
            Err(_) => world.reach("no receipt"),
        }
    }
}
