//! A run that writes while its lease sleeps, wakes and loses its sandbox, with the bridge crashing
//! between any two effects. No step is lost or altered that a runner or a client has been told of.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bridge_wire::history::{Log, Step};
use bridge_wire::ids::LeaseId;
use plugin::call::Call;
use plugin::error::Error;
use plugin::wit::{Disposal, LeaseRequest, Status};
use plugin::{commands, history, leases, runs, sleeping};
use serde_json::{Value, json};

use crate::bridge::SLOWEST;
use crate::console::Scripted;
use crate::host::name;
use crate::network::{LONGEST_DELAY, Network};
use crate::program::{self, Program};
use crate::world::{LIMITS, World, sleep};

pub const OUTCOMES: &[&str] = &[
    "a step was half written",
    "a step was offered again",
    "a listing had every write",
    "a history outlasted its sandbox",
    "a destroy left no history",
];

async fn attempt<T>(
    world: &Rc<World>,
    act: impl AsyncFnOnce(&Call) -> Result<T, Error>,
) -> Result<T, Error> {
    let config = json!({ "bridgeBaseUrl": "http://localhost", "bridgeAuthToken": "token" });
    Network::new(world).call(&config, 326_000, act).await
}

/// Each step with its content, and whether the bridge said that the last is the workspace.
async fn read(world: &Rc<World>, id: &LeaseId) -> Result<(Vec<(Step, Vec<u8>)>, bool), Error> {
    attempt(world, async |call| {
        let (steps, chains) = history::list_steps(call, id).await?;
        assert_eq!(steps.len() as u64, chains.chains.iter().map(|it| it.steps).sum::<u64>());
        let mut read = Vec::new();
        for step in steps {
            let offset = step.content_end - step.bytes;
            let content =
                history::read_log(call, id, (step.chain, Log::Contents), offset, step.bytes)
                    .await?;
            read.push((step, content));
        }
        Ok((read, chains.trouble.is_none()))
    })
    .await
}

pub async fn scenario(world: &Rc<World>) {
    world.crashes_one_step_in.set(world.one_of(&[0, 10, 30]));
    let request = &LeaseRequest { run_id: "run".into(), ..LeaseRequest::default() };
    let Ok(grant) = attempt(world, async |it| runs::acquire(it, request).await).await else {
        return;
    };
    let lease = &grant.lease;
    let mut written = BTreeSet::new();
    let mut shown = BTreeMap::new();
    let mut was_killed = false;
    for _ in 0..world.pick(3..14) {
        match world.pick(..12) {
            0 => _ = attempt(world, async |it| sleeping::sleep(it, lease, true).await).await,
            1 => was_killed |= world.sandbox(&name(lease)).inspect(|it| it.wipe(true)).is_some(),
            2 | 3 => {
                let was_awake = world.sandbox(&name(lease)).is_some();
                let Ok((steps, is_whole)) = read(world, &lease.id).await else { continue };
                let is_awake = was_awake && world.sandbox(&name(lease)).is_some();
                if let Some((_, content)) =
                    steps.last().filter(|_| is_whole && is_awake && !was_killed)
                {
                    let (_, has): (Value, BTreeSet<usize>) =
                        serde_json::from_slice(content).unwrap();
                    assert!(has.is_superset(&written), "the last step lacks a write");
                    world.reach("a listing had every write");
                }
                shown.extend(steps.into_iter().map(|(step, content)| (step.id, (step, content))));
            }
            _ => {
                let steps = vec![program::Step::Sleep(world.pick(..4_000))];
                let (_, command) = Program::install(world, steps, 60_000);
                let index = world.programs.borrow().len() - 1;
                let console = &Scripted::new(world);
                let status =
                    attempt(world, async |it| commands::execute(it, lease, command, console).await);
                written.extend(matches!(status.await, Ok(Status::Exited(_))).then_some(index));
            }
        }
        sleep(world.pick(..world.one_of(&[1, 100, 5_000]))).await;
    }
    sleep(world.weather.get().calm_at + LONGEST_DELAY + LIMITS.hold_ms + 10 * SLOWEST).await;

    let (steps, _) = read(world, &lease.id).await.unwrap();
    assert!(shown.values().all(|step| steps.contains(step)), "a step that was shown has changed");
    for content in world.acknowledged_steps.take() {
        let copies = steps.iter().filter(|step| step.1 == content).count();
        assert_eq!(copies, 1, "a step that was acknowledged");
    }
    attempt(world, async |it| leases::finish(it, lease, Disposal::Destroy).await).await.unwrap();
    if was_killed && !read(world, &lease.id).await.unwrap().0.is_empty() {
        world.reach("a history outlasted its sandbox");
        attempt(world, async |it| history::discard(it, lease).await).await.unwrap();
    }
    assert!(world.bridge.logs.borrow().is_empty(), "logs were left behind");
    world.reach("a destroy left no history");
}
