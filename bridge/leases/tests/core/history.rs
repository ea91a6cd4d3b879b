//! What a bridge keeps of the steps that a runner offers, and for how long.

use bridge_leases::Task;
use bridge_wire::lease::StopCause;
use serde_json::{Value, json};

use crate::bench::{Bench, DAY, HOUR, MINUTE, generation};

const MIB: u64 = 1 << 20;

fn recording(changes: Value) -> Bench {
    let mut bench = Bench::new(json!({ "MAX_HISTORY_MIB": 100 }));
    acquire(&mut bench, 1, changes);
    bench
}

fn acquire(bench: &mut Bench, number: u64, mut changes: Value) {
    changes["hasHistory"] = true.into();
    assert_eq!(bench.acquire(number, changes).0, 200);
}

/// The runner's step of this number, which adds to a chain or begins one.
fn step(bench: &Bench, number: u64, adds: bool, bytes: u64) -> Value {
    let position = |number| json!({ "boot": bench.sandbox, "number": number });
    json!({
        "position": position(number), "follows": adds.then(|| position(number - 1)), "ageMs": 0,
        "account": { "cause": "command", "files": 1, "paths": ["a"] },
        "listingBytes": 0, "contentBytes": bytes,
    })
}

fn offer(bench: &mut Bench, step: Value) {
    bench.offers.push_back(json!({ "offer": step }));
    bench.wait(6_000);
}

fn make(bench: &mut Bench, number: u64, adds: bool, bytes: u64) {
    let step = step(bench, number, adds, bytes);
    offer(bench, step);
}

fn chains(bench: &Bench) -> Vec<u64> {
    bench.chains.keys().copied().collect()
}

#[test]
fn a_destroy_deletes_the_history_before_it_answers() {
    let mut bench = recording(json!({}));
    make(&mut bench, 1, false, MIB);
    assert_eq!((bench.show()["history"]["steps"].clone(), chains(&bench)), (json!(1), vec![1]));
    let ticket = bench.send(&format!("DELETE /{}", generation(1)), Value::Null);
    while bench.replies[&ticket].is_none() {
        assert!(bench.finish_next_task());
    }
    assert!(bench.chains.is_empty());
    bench.wait(2 * DAY);
    assert_eq!(bench.stored, None);
}

#[test]
fn after_any_other_end_it_stays_for_fourteen_days_and_is_metered() {
    for end in ["lost", "idle", "expired"] {
        let mut bench =
            recording(json!({ "expiresAt": (end == "expired").then_some(HOUR + MINUTE) }));
        make(&mut bench, 1, false, 50 * MIB);
        if end == "lost" {
            bench.kill_sandbox(StopCause::Unknown);
        }
        bench.wait(2 * HOUR);
        assert_eq!(bench.show()["endReason"], end);
        assert_eq!(bench.calls.contains(&"/history/flush".into()), end != "lost", "{end}");
        // The host destroys whatever lease it has done with.
        assert_eq!(bench.on_lease("DELETE", "", Value::Null).1["kept"]["step"], 1);
        let refusal = bench.start_command("").1;
        assert!(refusal["hint"].as_str().unwrap().contains("recover a --at 1"), "{refusal}");
        bench.wait(13 * DAY);
        bench.evict();
        assert_eq!(bench.ask("GET /history", Value::Null).1["chains"][0]["steps"], 1);
        bench.wait(DAY);
        assert!(bench.chains.is_empty());
        bench.wait(2 * DAY);
        assert_eq!(bench.stored, None);
        let stored = bench.book.values().filter(|entry| entry.totals.history_kib_seconds > 0);
        let nano_usd: u64 = stored.map(|entry| entry.totals.nano_usd).sum();
        // 50 MiB for 14 days, at $0.20 for a GB-month.
        assert!(nano_usd.abs_diff(4_893_000) < 20_000, "{end}: {nano_usd}");
    }
}

#[test]
fn a_step_is_asked_for_in_the_last_second_before_a_hard_end() {
    let mut bench = Bench::new(json!({ "MAX_LIFETIME": "1m" }));
    acquire(&mut bench, 1, json!({}));
    bench.wait(MINUTE - 1_000);
    bench.calls.clear();
    bench.wait(900);
    assert!(bench.calls.contains(&"/history/flush".into()), "{:?}", bench.calls);
}

#[test]
fn what_a_lost_lease_left_outlasts_its_successor_until_it_is_discarded() {
    let mut bench = recording(json!({}));
    make(&mut bench, 1, false, MIB);
    bench.kill_sandbox(StopCause::Unknown);
    bench.wait(MINUTE);
    acquire(&mut bench, 2, json!({}));
    make(&mut bench, 1, false, MIB);
    assert_eq!(chains(&bench), [1, 2]);
    bench.ask(&format!("DELETE /{}/history", generation(2)), Value::Null);
    bench.ask(&format!("DELETE /{}", generation(2)), Value::Null);
    assert_eq!(chains(&bench), [1]);
    bench.on_lease("DELETE", "/history", Value::Null);
    assert!(bench.chains.is_empty());
}

#[test]
fn what_a_sandbox_did_since_the_sleep_that_its_lease_goes_back_to_outlasts_a_destroy() {
    let mut bench = recording(json!({ "saving": "always" }));
    bench.on_lease("POST", "/sleep", json!({}));
    bench.start_command("");
    make(&mut bench, 1, false, MIB);
    bench.kill_sandbox(StopCause::Unknown);
    bench.wait(MINUTE);
    assert_eq!(bench.show()["state"], "asleep");
    assert_eq!(bench.on_lease("DELETE", "", Value::Null).1["kept"]["step"], 1);
    assert_eq!(chains(&bench), [1]);
}

#[test]
fn a_flood_is_thinned_before_the_work_and_the_latest_step_always_stays() {
    let mut bench = recording(json!({}));
    (1..=20).for_each(|number| make(&mut bench, number, number > 1, MIB / 2));
    for number in 21..=30 {
        make(&mut bench, number, false, 40 * MIB);
        assert!(bench.show()["history"]["bytes"].as_u64().unwrap() <= 100 * MIB);
        assert_eq!([chains(&bench)[0], chains(&bench).pop().unwrap()], [1, number]);
    }
    (31..=200).for_each(|number| make(&mut bench, number, false, 1));
    assert!(bench.chains.len() <= 64 && bench.chains.contains_key(&1));
    make(&mut bench, 201, false, 100 * MIB);
    assert_eq!(chains(&bench), [201]);
}

#[test]
fn a_step_that_is_out_of_bounds_is_refused_and_changes_nothing() {
    let mut bench = recording(json!({}));
    make(&mut bench, 1, false, 60 * MIB);
    let before = bench.chains.clone();
    for (number, adds, bytes) in [(2, true, 41 * MIB), (2, false, u64::MAX), (7, true, 1)] {
        make(&mut bench, number, adds, bytes);
        assert_eq!(bench.chains, before);
    }
    assert!(bench.show()["history"]["trouble"].as_str().unwrap().contains("its runner offered"));
    assert_eq!(bench.ask("GET /history/1/contents?offset=62914560&length=1", Value::Null).0, 400);
    assert_eq!(bench.ask("GET /history/1/contents?offset=62914559&length=1", Value::Null).0, 200);
}

#[test]
fn a_step_keeps_no_value_and_no_more_than_a_bounded_account() {
    let mut bench = recording(json!({ "spec": { "env": { "TOKEN": "a-made-up-value" } } }));
    let mut step = step(&bench, 1, false, 1);
    step["account"]["command"] = format!("curl -u a-made-up-value {}", "x ".repeat(1 << 20)).into();
    step["account"]["paths"] = vec!["p".repeat(1_000); 1_000].into();
    offer(&mut bench, step);
    let line = &bench.chains[&1];
    assert!(line.contains("curl -u $TOKEN x") && line.len() < 6_000, "{line}");
}

#[test]
fn a_full_disk_fails_no_command_and_is_told_once() {
    let mut bench = recording(json!({}));
    make(&mut bench, 1, false, 1);
    bench.disk_is_full = true;
    make(&mut bench, 2, true, 1);
    assert_eq!(bench.start_command("").0, 200);
    assert!(bench.show()["history"]["trouble"].as_str().unwrap().contains("No space left"));
    bench.disk_is_full = false;
    bench.wait(2 * MINUTE);
    make(&mut bench, 2, true, 1);
    let history = bench.show()["history"].clone();
    assert_eq!((&history["steps"], &history["trouble"]), (&json!(2), &Value::Null));
    assert_eq!(bench.logs.iter().filter(|(event, _)| *event == "not_covered").count(), 1);
}

#[test]
fn a_runner_is_not_told_that_a_step_is_stored_until_the_record_has_it() {
    let mut bench = recording(json!({}));
    bench.offers.push_back(json!({ "offer": step(&bench, 1, false, 1) }));
    bench.evict();
    bench.send("GET", Value::Null);
    let is_appending = |(_, task): &(u64, Task)| matches!(task, Task::Append { .. });
    while bench.chains.is_empty() || bench.tasks.iter().any(is_appending) {
        assert!(bench.finish_next_task());
    }
    bench.calls.clear();
    for is_full in [true, false] {
        bench.disk_is_full = is_full;
        bench.wait(2 * MINUTE);
        assert_eq!(bench.calls.iter().any(|path| path == "/history/collect"), !is_full);
    }
}
