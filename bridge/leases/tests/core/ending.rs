//! Destroying a lease, and what comes too late for it.

use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, generation};
use crate::replies::{ok, pick, refused};

fn call_late(bench: &mut Bench) {
    let proof = ok(bench.on_lease("DELETE", "", Value::Null));
    assert_eq!(pick(&proof, "id generation deferred"), json!(["a", generation(1), null]));
    refused(bench.acquire(1, json!({})), "lease_lost");
    refused(bench.on_lease("POST", "/resume", json!({ "held": true })), "lease_lost");
    refused(bench.on_lease("POST", "/renew", Value::Null), "lease_lost");
    refused(bench.keep("", true), "lease_lost");
    refused(bench.start_command(""), "lease_lost");
}

#[test]
fn a_destroyed_lease_stays_destroyed_and_its_late_calls_miss_its_successor() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({}));
    call_late(&mut bench);
    assert_eq!(
        pick(&bench.show(), "state endReason deadline"),
        json!(["ended", "destroyed", null])
    );
    bench.acquire(2, json!({}));
    call_late(&mut bench);
    assert_eq!(bench.sandbox, Some(generation(2)));
    assert_eq!(bench.stops, []);
}

#[test]
fn a_destroy_that_overtakes_its_acquire_lets_nothing_start() {
    let mut bench = Bench::new(json!({}));
    ok(bench.on_lease("DELETE", "", Value::Null));
    refused(bench.acquire(1, json!({})), "lease_lost");
    assert!(bench.started.is_empty() && !bench.has_slot);
}

#[test]
fn an_id_that_was_never_acquired_is_lost() {
    let mut bench = Bench::new(json!({}));
    refused(bench.ask("GET", Value::Null), "lease_lost");
    refused(bench.start_command(""), "lease_lost");
}

#[test]
fn a_conditional_destroy_spares_a_lease_that_is_held_reusable_busy_or_lately_active() {
    let running = json!([{ "id": "a", "program": "make", "detached": false, "ageMs": 0 }]);
    for (held, reusable, commands, idle_ms, why) in [
        (true, false, json!([]), 0, Some("holds")),
        (false, true, json!([]), 0, Some("reuse")),
        (false, false, running, 0, Some("command")),
        (false, false, json!([]), HOUR, Some("lately")),
        (false, false, json!([]), 0, None),
    ] {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, json!({ "held": held, "reusable": reusable }));
        bench.status = json!({ "commands": commands });
        let reply = bench.on_lease("DELETE", &format!("?ifIdleMs={idle_ms}"), Value::Null);
        assert_eq!(bench.sandbox.is_some(), why.is_some());
        assert!(why.is_none_or(|why| refused(reply, "lease_busy").contains(why)), "{why:?}");
    }
}

#[test]
fn a_close_is_refused_if_another_client_has_started_a_command_since_it_looked() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({}));
    let look = |bench: &mut Bench| ok(bench.ask("GET ?closing=7", Value::Null));
    let destroy = |bench: &mut Bench| bench.on_lease("DELETE", "?closing=7", Value::Null);
    look(&mut bench);
    bench.start_command("");
    refused(destroy(&mut bench), "lease_busy");
    look(&mut bench);
    bench.evict();
    refused(destroy(&mut bench), "lease_busy");
    look(&mut bench);
    bench.start_command("?closing=7");
    bench.start_command("?closing=8");
    ok(destroy(&mut bench));
    assert_eq!(bench.show()["state"], "ended");
}
