//! Runs that share a reusable lease, each with its own hold and its own commands.

use bridge_wire::runner::Stop;
use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, MINUTE, generation};
use crate::replies::{of_holders, ok, pick, refused};

const HOLD: u64 = 15 * MINUTE;

fn run(number: u64) -> Value {
    json!({ "held": true, "keepAlive": true, "owner": { "runId": format!("run-{number}") } })
}

/// Their holders are numbered from 0.
fn with_runs(count: u64) -> Bench {
    let mut bench = Bench::new(json!({}));
    (1..=count).for_each(|number| drop(ok(bench.acquire(number, run(number)))));
    bench
}

/// Stops that holder's commands and those of no holder.
fn release_of(holder: u64) -> Stop {
    Stop { holder: Some(holder), spare_unowned: false }
}

fn renew(bench: &mut Bench, query: &str) -> Value {
    ok(bench.on_lease("POST", &format!("/renew{query}"), Value::Null))
}

#[test]
fn each_acquire_and_resume_makes_one_holder_however_often_it_is_repeated() {
    let mut bench = Bench::new(json!({}));
    let resume = json!({ "held": true, "key": generation(9) });
    for _ in 0..2 {
        assert_eq!([1, 2].map(|it| ok(bench.acquire(it, run(it)))["holder"].take()), [0, 1]);
        let third = ok(bench.on_lease("POST", "/resume?holder=99", resume.clone()));
        assert_eq!(third["holder"], 2);
        assert_eq!(of_holders(&third, "runId"), json!(["run-1", "run-2", null]));
    }
}

#[test]
fn a_resume_that_names_a_present_holder_takes_its_place_and_spares_its_commands() {
    let mut bench = with_runs(2);
    let resume = json!({ "held": true, "key": generation(9) });
    let resumed = ok(bench.on_lease("POST", "/resume?holder=0", resume));
    assert_eq!(of_holders(&resumed, "id"), json!([1, resumed["holder"]]));
    assert_eq!(bench.stops, []);
}

#[test]
fn a_repeated_release_spares_the_run_that_came_since() {
    let mut bench = with_runs(1);
    bench.keep("?holder=0", true);
    bench.acquire(2, run(2));
    assert!(ok(bench.keep("?holder=0", true))["heldUntil"].is_u64());
    assert_eq!(bench.stops, [release_of(0); 2]);
}

#[test]
fn a_command_that_is_started_after_its_release_is_nobodys_and_runs_until_any_release() {
    let mut bench = with_runs(2);
    assert_eq!(ok(bench.start_command("?holder=0"))["holder"], 0);
    bench.keep("?holder=0", true);
    assert_eq!(ok(bench.start_command("?holder=0"))["holder"], Value::Null);
    bench.keep("?holder=1", true);
    assert_eq!(bench.stops, [release_of(0), release_of(1)]);
}

#[test]
fn a_renewal_moves_its_own_hold_alone() {
    let mut bench = with_runs(2);
    bench.wait(5);
    let holds = of_holders(&renew(&mut bench, "?holder=0"), "heldUntil");
    assert_eq!(holds, json!([HOUR + HOLD + 5, HOUR + HOLD]));
    bench.keep("?holder=0", false);
    assert_eq!(of_holders(&renew(&mut bench, "?holder=0"), "heldUntil"), json!([HOUR + HOLD]));
}

#[test]
fn the_destroy_of_a_run_that_has_left_spares_the_next_run() {
    let mut bench = with_runs(1);
    bench.keep("?holder=0", true);
    bench.acquire(2, run(2));
    assert_eq!(ok(bench.on_lease("DELETE", "?holder=0", Value::Null))["deferred"], true);
    assert!(bench.stops.iter().all(|stop| stop.holder == Some(0)));
    assert_eq!(ok(bench.start_command("?holder=1"))["holder"], 1);
}

#[test]
fn a_destroy_is_immediate_by_hand_or_when_nobody_else_holds() {
    let mut last = with_runs(2);
    last.keep("?holder=1", false);
    for (mut bench, query) in [(with_runs(2), ""), (last, "?holder=0")] {
        assert_eq!(ok(bench.on_lease("DELETE", query, Value::Null))["deferred"], Value::Null);
        assert_eq!(bench.show()["state"], "ended");
    }
}

#[test]
fn another_kind_of_sandbox_spares_a_holder() {
    let mut bench = with_runs(1);
    let larger = json!({ "spec": { "instanceType": "standard-4" } });
    refused(bench.acquire(2, larger.clone()), "lease_busy");
    assert!(bench.sandbox == Some(generation(1)) && bench.stops.is_empty());
    bench.keep("?holder=0", true);
    assert_eq!(ok(bench.acquire(2, larger))["generation"], generation(2));
}

#[test]
fn a_client_that_names_no_holder_releases_everyone() {
    let mut bench = with_runs(2);
    assert_eq!(pick(&ok(bench.keep("", true)), "heldUntil holders"), json!([null, []]));
    assert_eq!(bench.stops, [Stop::default()]);
}

#[test]
fn a_release_of_everyone_changes_nothing_if_a_run_has_come_that_it_never_saw() {
    let mut bench = with_runs(2);
    let having_seen = |seen: &[u64]| json!({ "stopCommands": true, "seenHolders": seen });
    refused(bench.on_lease("POST", "/keep", having_seen(&[0])), "lease_busy");
    assert_eq!(of_holders(&bench.show(), "id"), json!([0, 1]));
    assert_eq!(bench.stops, []);
    for _ in 0..2 {
        assert_eq!(ok(bench.on_lease("POST", "/keep", having_seen(&[0, 1])))["holders"], json!([]));
    }
    assert_eq!(bench.stops, [Stop::default(); 2]);
}

#[test]
fn resume_sets_a_hold_renew_moves_only_one_that_is_set_and_keep_clears_it() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({}));
    assert_eq!(renew(&mut bench, "")["heldUntil"], Value::Null);
    for held in [true, false] {
        let resumed = ok(bench.on_lease("POST", "/resume", json!({ "held": held })));
        assert_eq!(resumed["heldUntil"], HOUR + HOLD);
        bench.wait(5);
    }
    let renewed = renew(&mut bench, "");
    assert_eq!(pick(&renewed, "heldUntil lastActiveAt"), json!([HOUR + HOLD + 10, HOUR + 5]));
    assert_eq!(ok(bench.keep("", false))["heldUntil"], Value::Null);
}
