//! An agent's work is kept until it has been fetched, whatever would have ended its lease.

use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, MINUTE};

/// An hour of `standard-1` with its CPU busy.
const BUSY_HOUR: u64 = 80_016_000;

fn with_agent(changes: Value) -> Bench {
    let mut bench = Bench::new(json!({}));
    let mut acquire = json!({ "reusable": false, "held": true });
    acquire.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    bench.acquire(1, acquire);
    assert_eq!(start_agent(&mut bench), 200);
    bench
}

fn start_agent(bench: &mut Bench) -> u16 {
    bench.on_lease("PUT", "/commands/agent?holder=0&agent=true", Value::Null).0
}

fn is_asleep(bench: &mut Bench) -> bool {
    bench.show()["state"] == "asleep" && bench.sandbox.is_none()
}

#[test]
fn a_lease_with_unfetched_work_sleeps_where_one_without_ends() {
    let ways = [
        ("abandoned", json!({})),
        ("idle", json!({ "sleepAfterMs": MINUTE })),
        ("budget", json!({ "budgetNanoUsd": BUSY_HOUR / 60 })),
    ];
    for (reason, changes) in ways {
        for is_fetched in [false, true] {
            let mut bench = with_agent(changes.clone());
            if is_fetched {
                bench.on_lease("POST", "/fetched?holder=0", Value::Null);
            }
            bench.evict();
            bench.wait(HOUR);
            assert_eq!(bench.show()["endReason"].as_str(), is_fetched.then_some(reason));
            assert_eq!(is_asleep(&mut bench), !is_fetched, "{reason}");
        }
    }
}

#[test]
fn a_runs_destroy_waits_for_the_work_to_be_fetched_and_a_persons_does_not() {
    for last in ["POST /fetched?holder=0", "DELETE "] {
        let mut bench = with_agent(json!({}));
        assert_eq!(bench.on_lease("DELETE", "?holder=0", Value::Null).1["deferred"], true);
        bench.on_lease("POST", "/fetched?holder=5", Value::Null);
        bench.wait(1000);
        assert!(is_asleep(&mut bench));
        assert_eq!(bench.on_lease("DELETE", "?ifIdleMs=0", Value::Null).1["error"], "lease_busy");
        let (method, rest) = last.split_once(' ').unwrap();
        bench.on_lease(method, rest, Value::Null);
        assert_eq!(bench.show()["endReason"], "destroyed", "{last}");
    }
}

#[test]
fn a_spent_budget_stops_the_commands_once_and_leaves_a_minute_in_which_no_agent_starts() {
    let egress = json!({ "egress": { "allowedHosts": ["*"] } });
    let mut bench = with_agent(json!({ "budgetNanoUsd": BUSY_HOUR / 12, "spec": egress }));
    bench.idle_ms = Some(0);
    bench.wait(5 * MINUTE - 1000);
    assert_eq!(bench.stops, []);
    bench.wait(1000);
    assert_eq!(bench.stops, [Default::default()]);
    assert_eq!(start_agent(&mut bench), 402);

    bench.evict();
    bench.wait(MINUTE - 1000);
    assert_eq!(bench.on_lease("PUT", "/commands/copy?holder=0", Value::Null).0, 200);
    assert_eq!(bench.stops.len(), 1);
    bench.wait(1000);
    assert!(is_asleep(&mut bench));
    assert_eq!(bench.on_lease("PUT", "/commands/late?holder=0", Value::Null).0, 402);
}

#[test]
fn a_run_that_asks_for_another_kind_of_sandbox_does_not_replace_one_with_unfetched_work() {
    let mut bench = with_agent(json!({ "reusable": true }));
    bench.on_lease("POST", "/keep?holder=0", json!({ "stopCommands": true }));
    let other = json!({ "spec": { "instanceType": "standard-2" } });
    assert_eq!(bench.acquire(2, other.clone()).1["error"], "lease_busy");
    bench.on_lease("POST", "/fetched?holder=0", Value::Null);
    assert_eq!(bench.acquire(2, other).1["spec"]["instanceType"], "standard-2");
}

#[test]
fn a_sandbox_that_was_kept_before_agents_were_installed_is_still_joined() {
    let mut bench = Bench::new(json!({}));
    let first = bench.acquire(1, json!({})).1;
    let spec = json!({ "preinstall": { "name": "Codex", "script": "true" } });
    assert_eq!(bench.acquire(2, json!({ "spec": spec })).1["generation"], first["generation"]);
}
