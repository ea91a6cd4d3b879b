//! The real plugin on virtual time, against the real output log, stdin buffer and lease core,
//! over a seeded bad network. `SEED=n` replays one schedule and prints all that happens in it, and
//! `SCHEDULES=n` changes how many each test runs.

mod bridge;
mod commands;
mod console;
mod files;
mod history;
mod holders;
mod host;
mod leases;
mod messages;
mod network;
mod outbox;
mod program;
mod runner;
mod sealing;
mod sleep;
mod tasks;
mod weather;
mod world;

use std::collections::BTreeSet;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use network::Network;
use plugin::call::Call;
use plugin::link::in_time;
use serde_json::json;
use tokio::task::LocalSet;
use world::{World, sleep};

const MOST_FAILURES: usize = 20;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

fn play(seed: u64, scenario: &impl AsyncFn(&Rc<World>)) -> Rc<World> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let world = World::new(seed, setting("SEED").is_some());
        let week = Duration::from_secs(7 * 86_400);
        tokio::time::timeout(week, scenario(&world)).await.expect("it hangs");
        assert!(!world.has_panicked.get(), "a task panicked");
        world
    })
}

/// Plays every schedule. Between them they must reach each of `wanted`, or they prove too little.
fn explore(scenario: impl AsyncFn(&Rc<World>), schedules: u64, wanted: &[&str]) {
    if let Some(seed) = setting("SEED") {
        play(seed, &scenario);
        return;
    }
    let mut reached = BTreeSet::new();
    let mut failed = Vec::new();
    for seed in 0..setting("SCHEDULES").unwrap_or(schedules) {
        match catch_unwind(AssertUnwindSafe(|| play(seed, &scenario))) {
            Ok(world) => reached.extend(world.reached.take()),
            Err(_) => failed.push(seed),
        }
        if failed.len() == MOST_FAILURES {
            break;
        }
    }
    assert!(failed.is_empty(), "replay these with SEED=n: {failed:?}");
    let missed: Vec<_> = wanted.iter().filter(|name| !reached.contains(*name)).collect();
    assert!(missed.is_empty(), "no schedule reached {missed:?}");
}

#[test]
fn a_command_runs_once_with_exact_streams_and_a_true_status() {
    explore(commands::scenario, 5_000, commands::OUTCOMES);
}

#[test]
fn a_lease_has_one_sandbox_and_ends_on_proof_or_at_its_deadline() {
    explore(leases::scenario, 5_000, leases::OUTCOMES);
}

#[test]
fn no_run_ends_the_command_of_another() {
    explore(holders::scenario, 2_000, holders::OUTCOMES);
}

#[test]
fn sleep_loses_no_write_runs_no_command_twice_and_leaves_nothing_running() {
    explore(sleep::scenario, 1_000, sleep::OUTCOMES);
}

#[test]
fn a_history_loses_no_step_that_was_acknowledged() {
    explore(history::scenario, 1_000, history::OUTCOMES);
}

#[test]
fn a_slow_reader_moves_the_deadline_by_its_own_wait_and_no_more() {
    play(0, &async |world: &Rc<World>| {
        let config = json!({ "bridgeBaseUrl": "http://localhost", "bridgeAuthToken": "token" });
        let began = world.now();
        world.stalled.set(2_000);
        let stall_across_the_deadline = async |call: &Call| {
            let work = async {
                sleep(4_000).await;
                call.off_the_clock(sleep(2_000)).await;
                pending::<Result<(), _>>().await
            };
            in_time(call, work).await
        };
        assert!(Network::new(world).call(&config, 5_000, stall_across_the_deadline).await.is_err());
        assert_eq!(world.now() - began, 7_000);
    });
}

#[test]
fn a_seed_gives_the_same_schedule_every_time() {
    for seed in 0..50 {
        let state = || {
            let worlds = [
                play(seed, &commands::scenario),
                play(seed, &leases::scenario),
                play(seed, &holders::scenario),
                play(seed, &sleep::scenario),
            ];
            worlds.map(|world| world.rng.borrow().get_seed())
        };
        assert_eq!(state(), state(), "seed {seed}");
    }
}
