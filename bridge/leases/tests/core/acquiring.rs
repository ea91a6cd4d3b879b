//! How a lease begins, is joined or is replaced.

use serde_json::{Value, json};

use crate::bench::{Bench, DAY, HOUR, acquire, generation};
use crate::replies::{idle_ms, ok, pick, refused};

fn sized(size: Value) -> Value {
    json!({ "spec": { "instanceType": size } })
}

#[test]
fn a_reusable_lease_is_joined_on_the_joiners_terms() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({ "owner": { "runId": "a" } }));
    let terms =
        json!({ "owner": { "runId": "b" }, "held": true, "keepAlive": true, "expiresAt": DAY });
    let joined = ok(bench.acquire(2, terms));
    assert_eq!(
        pick(&joined, "generation holder owner/runId keepAlive expiresAt"),
        json!([generation(1), 1, "b", true, DAY])
    );
    assert!(joined["heldUntil"].is_u64());
    assert_eq!(bench.started.len(), 1);
}

#[test]
fn a_late_repeat_of_an_acquire_undoes_no_terms_and_revives_nothing() {
    let mut bench = Bench::new(json!({}));
    let early = json!({ "held": true, "owner": { "runId": "early" } });
    (1..=2).for_each(|number| drop(ok(bench.acquire(number, early.clone()))));
    bench.keep("", false);
    bench.acquire(3, json!({ "owner": { "runId": "c" }, "expiresAt": DAY }));
    for number in 1..=2 {
        let lease = ok(bench.acquire(number, early.clone()));
        assert_eq!(
            pick(&lease, "holders/0/id holders/1 owner/runId heldUntil expiresAt"),
            json!([2, null, "c", null, DAY])
        );
    }
    bench.on_lease("DELETE", "", Value::Null);
    for number in 1..=2 {
        refused(bench.acquire(number, early.clone()), "lease_lost");
    }
}

#[test]
fn clients_that_race_for_a_reusable_id_share_one_lease() {
    let mut bench = Bench::new(json!({}));
    let tickets = [1, 2, 3].map(|number| bench.send("PUT", acquire(number, json!({}))));
    bench.wait(0);
    for ticket in tickets {
        assert_eq!(ok(bench.replies[&ticket].clone().unwrap())["generation"], generation(1));
    }
    assert_eq!(bench.started.len(), 1);
}

#[test]
fn a_lease_is_shared_only_if_both_sides_are_reusable() {
    for (first, second) in [(false, false), (false, true), (true, false)] {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, json!({ "reusable": first }));
        refused(bench.acquire(2, json!({ "reusable": second })), "invalid_request");
        assert_eq!(bench.show()["state"], "running");
    }
}

#[test]
fn an_unset_size_is_standard_1_and_a_lease_of_another_size_is_replaced() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({}));
    bench.work = 1;
    for (number, size) in [(2, json!("standard-1")), (3, Value::Null)] {
        assert_eq!(ok(bench.acquire(number, sized(size)))["generation"], generation(1));
    }
    assert_eq!(bench.work, 1);
    assert_eq!(ok(bench.acquire(4, sized(json!("standard-4"))))["generation"], generation(4));
    assert_eq!(bench.work, 0);
    refused(bench.start_command(""), "lease_lost");
}

#[test]
fn no_idle_time_at_all_is_accepted_with_keep_alive_only() {
    let mut bench = Bench::new(json!({}));
    let message = refused(bench.acquire(1, json!({ "sleepAfterMs": 0 })), "invalid_request");
    assert!(message.contains("sleepAfterMs"));
    let lease = ok(bench.acquire(1, json!({ "sleepAfterMs": 0, "keepAlive": true })));
    assert_eq!(idle_ms(&lease), lease["bridge"]["limits"]["maxIdleMs"]);
}

#[test]
fn another_kind_of_sandbox_waits_for_the_start_and_then_replaces_it() {
    let mut bench = Bench::new(json!({}));
    bench.idle_ms = None;
    refused(bench.acquire(1, sized(json!("lite"))), "starting");
    refused(bench.acquire(2, sized(json!("standard-4"))), "starting");
    assert_eq!(pick(&bench.show(), "generation state"), json!([generation(1), "starting"]));

    bench.idle_ms = Some(0);
    let second = ok(bench.acquire(2, sized(json!("standard-4"))));
    assert_eq!(pick(&second, "generation state"), json!([generation(2), "running"]));
    refused(bench.start_command(""), "lease_lost");
}

#[test]
fn while_a_sandbox_starts_a_renewal_succeeds_and_a_hold_does_not_run_out() {
    let mut bench = Bench::new(json!({ "LEASE_HOLD": "3s" }));
    bench.idle_ms = None;
    refused(bench.acquire(1, json!({ "held": true })), "starting");
    assert_eq!(ok(bench.on_lease("POST", "/renew", Value::Null))["state"], "starting");
    bench.wait(3_500);
    assert_eq!(bench.show()["state"], "starting");

    bench.idle_ms = Some(0);
    let started = ok(bench.acquire(1, json!({ "held": true })));
    assert!(started["heldUntil"].as_u64() > Some(bench.now), "{started}");
    bench.wait(HOUR);
    assert_eq!(bench.show()["endReason"], "abandoned");
}
