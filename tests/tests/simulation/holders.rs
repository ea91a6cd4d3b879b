//! Runs that overlap on one reusable lease, in bad weather. The host ends each run, may say so
//! twice, and may destroy its lease much later, as it does when an issue is closed. The rule is that
//! no run's command is ended by another run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use plugin::types::lease::Lease;
use plugin::wit::{Disposal, Ending, LeaseRequest};
use plugin::{commands, leases, runs};
use serde_json::{Value, json};

use crate::bridge::SLOWEST;
use crate::host::{call, name};
use crate::network::LONGEST_DELAY;
use crate::program::{Program, Step};
use crate::world::{LIMITS, World, sleep};

pub const OUTCOMES: &[&str] = &[
    "runs overlapped",
    "resumed beside another run",
    "a sandbox of its own",
    "stopped beside another run",
    "destroy deferred",
    "destroyed late",
    "a deferred destroy took effect",
    "no receipt",
    "fell silent",
    "restart",
];

/// How long a job runs if nobody stops it: longer than any run.
const JOB: u64 = 20 * LIMITS.hold_ms;

#[derive(Default)]
struct Host {
    /// The leases of the runs that are at work.
    at_work: RefCell<Vec<Lease>>,
    /// The lease of the run that ended last, for the next to resume.
    kept: RefCell<Option<Lease>>,
    /// Leases whose destroy has been put off for another run.
    doomed: RefCell<Vec<Lease>>,
    /// The jobs of runs whose workers died.
    orphans: RefCell<Vec<(Lease, Rc<Program>)>>,
    /// Runs follow each other within about this long.
    pace: Cell<u64>,
}

struct Run<'a> {
    world: &'a Rc<World>,
    host: &'a Host,
    id: String,
    config: Value,
}

pub async fn scenario(world: &Rc<World>) {
    world.spawn(crate::weather::restart_bridge_now_and_then(world.clone()));
    let host = Host::default();
    host.pace.set(world.one_of(&[300, 5_000, 40_000]));
    let runs = (0..world.pick(2..=4)).map(|index| {
        let config = json!({
            "bridgeBaseUrl": "http://localhost",
            "bridgeAuthToken": "token",
            "reuseLease": true,
            "keepAlive": true,
            "instanceType": if world.one_in(8) { "basic" } else { "standard-1" },
        });
        Run { world, host: &host, id: format!("run-{index}"), config }.live()
    });
    futures_util::future::join_all(runs).await;

    // Long enough for the hold of a run that died, or of one that never heard of its lease.
    sleep(LONGEST_DELAY + LIMITS.hold_ms + 6 * SLOWEST).await;
    for lease in host.doomed.borrow().iter() {
        world.reach("a deferred destroy took effect");
        let has_lapsed = |record: &str| record.contains("hold_lapsed");
        let is_called_off =
            world.bridge.disk.borrow().get(&name(lease).0).is_some_and(|it| has_lapsed(&it.0));
        assert!(
            is_called_off || !world.is_running(&name(lease)),
            "a deferred destroy was forgotten"
        );
    }
    for (lease, job) in host.orphans.borrow().iter() {
        assert!(!world.runs(&name(lease), job), "a command outlived its run's hold");
    }
}

impl Run<'_> {
    async fn pause(&self) {
        sleep(self.world.pick(..self.host.pace.get())).await;
    }

    fn has_company(&self, lease: &Lease) -> bool {
        self.host.at_work.borrow().iter().any(|other| other != lease && name(other) == name(lease))
    }

    async fn live(self) {
        let world = self.world;
        self.pause().await;
        let Some(lease) = self.obtain().await else { return };
        if self.has_company(&lease) {
            world.reach("runs overlapped");
        }
        self.host.at_work.borrow_mut().push(lease.clone());
        let jobs = self.work(&lease).await;
        self.host.at_work.borrow_mut().retain(|other| *other != lease);
        if world.one_in(8) {
            world.reach("fell silent");
            self.host.orphans.borrow_mut().extend(jobs.into_iter().map(|job| (lease.clone(), job)));
            return;
        }
        let disposal = if world.one_in(5) { Disposal::Destroy } else { Disposal::Release };
        self.finish(&lease, &jobs, disposal).await;
        self.host.kept.replace(Some(lease.clone()));
        while world.one_in(2) {
            self.pause().await;
            let disposal = world.one_of(&[Disposal::Release, Disposal::Destroy]);
            if self.finish(&lease, &jobs, disposal).await == Some(Ending::Destroyed) {
                world.reach("destroyed late");
            }
        }
    }

    async fn obtain(&self) -> Option<Lease> {
        let world = self.world;
        let config = &self.config;
        if let Some(kept) = self.host.kept.take().filter(|it| it.reusable && world.one_in(2)) {
            let resume = call(world, config, async |it| {
                leases::resume(it, &kept, &LeaseRequest::default()).await
            });
            if let Ok(grant) = resume.await {
                if self.has_company(&grant.lease) {
                    world.reach("resumed beside another run");
                }
                return Some(grant.lease);
            }
        }
        let request = LeaseRequest { run_id: self.id.clone(), ..LeaseRequest::default() };
        let grant = call(world, config, async |it| runs::acquire(it, &request).await).await.ok()?;
        if !grant.lease.reusable {
            world.reach("a sandbox of its own");
        }
        Some(grant.lease)
    }

    /// Starts jobs and renews its hold, and gives the jobs that are known to have started.
    async fn work(&self, lease: &Lease) -> Vec<Rc<Program>> {
        let world = self.world;
        let config = &self.config;
        let mut jobs = Vec::<Rc<Program>>::new();
        let is_long = world.one_in(10);
        for round in 0..if is_long { 8 } else { world.pick(1..=3) } {
            let (job, command) = Program::install(world, vec![Step::Sleep(JOB)], 2 * JOB);
            let id = format!("job-{round}-of-{}", self.id);
            let start =
                call(world, config, async |it| commands::start(it, lease, &id, command).await);
            jobs.extend(start.await.ok().map(|()| job));
            match call(world, config, async |it| leases::renew(it, lease).await).await {
                Ok(None) => panic!("{} lost its hold", self.id),
                Ok(Some(ms)) if is_long => sleep(ms).await,
                _ => self.pause().await,
            }
            assert!(world.is_running(&name(lease)), "another run ended the lease of {}", self.id);
            let all_run = jobs.iter().all(|job| world.runs(&name(lease), job));
            assert!(all_run, "another run ended a command of {}", self.id);
        }
        jobs
    }

    /// Tells the plugin that the run is over, and holds its receipt to the truth.
    async fn finish(
        &self,
        lease: &Lease,
        jobs: &[Rc<Program>],
        disposal: Disposal,
    ) -> Option<Ending> {
        let world = self.world;
        let cancels = world.one_in(2) && disposal == Disposal::Release;
        let disposal = if cancels { Disposal::Cancel } else { disposal };
        let finish =
            call(world, &self.config, async |it| leases::finish(it, lease, disposal).await);
        let ending = finish.await.inspect_err(|_| world.reach("no receipt")).ok()?;
        match ending {
            Ending::Destroyed => {
                assert!(world.sandbox(&name(lease)).is_none(), "a receipt came before the end");
            }
            Ending::Stopped => {
                let any_runs = jobs.iter().any(|job| world.runs(&name(lease), job));
                assert!(!any_runs, "a receipt came before the stop");
                if disposal == Disposal::Destroy {
                    world.reach("destroy deferred");
                    self.host.doomed.borrow_mut().push(lease.clone());
                } else if self.has_company(lease) {
                    world.reach("stopped beside another run");
                }
            }
            _ => panic!("{ending:?} is no receipt"),
        }
        Some(ending)
    }
}
