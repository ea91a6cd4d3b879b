//! What is metered over hours, and what a sandbox can't do to its own budget.

use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, MINUTE};
use crate::replies::{ok, refused};

/// An hour of `standard-1` with its CPU busy.
const BUSY_HOUR: u64 = 80_016_000;

#[test]
fn a_boot_is_split_at_midnight_and_between_owners_and_no_cpu_beyond_its_size_is_believed() {
    let mut bench = Bench::new(json!({}));
    bench.wait(22 * HOUR + 30 * MINUTE);
    bench.acquire(1, json!({ "keepAlive": true, "owner": { "issueId": "a" } }));
    bench.wait(HOUR);
    bench.acquire(2, json!({ "keepAlive": true, "owner": { "issueId": "b" } }));
    bench.wait(HOUR - 1);
    bench.status = json!({ "cpuMs": 9 * HOUR });
    bench.wait(1);
    bench.on_lease("DELETE", "", Value::Null);
    let mut entries: Vec<_> = bench.book.values().collect();
    entries.sort_by_key(|entry| entry.started_at);
    let summary = entries.iter().map(|it| {
        (
            it.day,
            it.owner.issue_id.as_deref().unwrap(),
            it.totals.boots,
            it.totals.running_ms,
            it.totals.cpu_ms,
        )
    });
    let half = HOUR / 2;
    assert_eq!(
        Vec::from_iter(summary),
        [(0, "a", 1, half, 0), (1, "a", 0, half, 0), (1, "b", 0, HOUR, half)]
    );
    assert!(entries[2].totals.nano_usd.abs_diff(BUSY_HOUR) < 10);
}

#[test]
fn a_budget_is_spent_on_time_whatever_the_sandbox_says_or_does() {
    for (sleeps, saves_fail, state) in
        [(false, false, "ended"), (true, false, "asleep"), (true, true, "ended")]
    {
        let mut bench = Bench::new(json!({}));
        bench.idle_ms = Some(0);
        bench.saves_fail = saves_fail;
        bench.acquire(1, json!({ "sleeps": sleeps, "budgetNanoUsd": BUSY_HOUR }));
        bench.wait(47 * MINUTE);
        let has_warned =
            |bench: &Bench| bench.logs.iter().any(|(event, _)| *event == "budget_warning");
        assert!(!has_warned(&bench));
        bench.evict();
        bench.wait(12 * MINUTE);
        assert!(has_warned(&bench) && bench.sandbox.is_some());
        bench.wait(if saves_fail { 17 * MINUTE } else { 2 * MINUTE });
        assert_eq!((bench.show()["state"].as_str(), &bench.sandbox), (Some(state), &None));
        let refusal = bench.on_lease("PUT", "/commands/a", Value::Null).1;
        assert!(refusal["message"].as_str().unwrap().contains("budget"), "{refusal}");
    }
}

#[test]
fn a_repeated_resume_gives_its_budget_once() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({ "held": true, "budgetNanoUsd": 5 * BUSY_HOUR }));
    let resume = json!({ "held": true, "key": "f".repeat(32), "budgetNanoUsd": BUSY_HOUR });
    for _ in 0..2 {
        let (_, lease) = bench.on_lease("POST", "/resume?holder=7", resume.clone());
        assert_eq!(lease["spending"]["budget"]["nanoUsd"], 6 * BUSY_HOUR);
    }
}

#[test]
fn a_runner_that_falls_silent_does_not_outlast_its_budget() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({ "sleeps": true, "budgetNanoUsd": BUSY_HOUR / 2 }));
    bench.idle_ms = None;
    bench.wait(32 * MINUTE);
    assert_eq!((bench.show()["state"].as_str(), &bench.sandbox), (Some("asleep"), &None));
}

#[test]
fn a_run_with_a_budget_and_one_without_do_not_share_a_sandbox_at_once() {
    let with = json!({ "budgetNanoUsd": BUSY_HOUR });
    let without = json!({});
    for (first, second) in [(with.clone(), without.clone()), (without, with)] {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, first);
        assert_eq!(bench.acquire(2, second.clone()).1["error"], "lease_busy");
        bench.on_lease("POST", "/keep?holder=0", json!({ "stopCommands": true }));
        let budget = bench.acquire(2, second.clone()).1["spending"]["budget"]["nanoUsd"].take();
        assert_eq!(budget, second["budgetNanoUsd"]);
    }
}

#[test]
fn a_spent_budget_ends_a_lease_or_puts_it_to_sleep_until_a_run_brings_another() {
    let resume = |bench: &mut Bench, budget: u64| {
        ok(bench.on_lease("POST", "/resume", json!({ "held": true, "budgetNanoUsd": budget })))
    };
    let [mut ending, mut sleeping] = [false, true].map(|sleeps| {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, json!({ "sleeps": sleeps }));
        resume(&mut bench, BUSY_HOUR / 60);
        bench.wait(2 * MINUTE);
        bench
    });
    assert_eq!(ending.show()["endReason"], "budget");
    assert!(refused(ending.start_command(""), "lease_lost").contains("budget"));

    refused(sleeping.start_command(""), "over_budget");
    assert_eq!(sleeping.show()["state"], "asleep");
    assert!(sleeping.show()["events"].to_string().contains("80%"));
    resume(&mut sleeping, BUSY_HOUR);
    ok(sleeping.start_command(""));
}
