//! When a lease sleeps, wakes and expires, and what a failed save or wake leaves.

use bridge_wire::lease::StopCause::Platform;
use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, MINUTE, generation};
use crate::replies::{ok, pick, refused};

fn sleeper(variables: Value) -> Bench {
    let mut bench = Bench::new(variables);
    let (status, _) =
        bench.acquire(1, json!({ "sleeps": true, "spec": { "env": { "KEY": "hunter2" } } }));
    assert_eq!(status, 200);
    bench
}

fn is_asleep(bench: &mut Bench) -> bool {
    bench.sandbox.is_none() && bench.show()["state"] == "asleep"
}

#[test]
fn a_sleeper_lasts_fourteen_days_and_then_takes_its_vault_with_it() {
    let mut bench = sleeper(json!({}));
    bench.wait(HOUR + 14 * 24 * HOUR - MINUTE);
    assert!(is_asleep(&mut bench));
    assert!(bench.vault.clone().unwrap().contains("hunter2"));
    assert!(!bench.stored.clone().unwrap().contains("hunter2"));
    bench.wait(2 * MINUTE);
    assert_eq!((bench.show()["endReason"].as_str(), bench.vault), (Some("expired"), None));
}

#[test]
fn a_failed_save_is_tried_ever_less_often_for_a_day_and_the_sandbox_runs_meanwhile() {
    let mut bench = sleeper(json!({}));
    bench.saves_fail = true;
    bench.wait(25 * HOUR - MINUTE);
    assert!(bench.sandbox.is_some());
    assert!((140..160).contains(&bench.saves), "{} tries", bench.saves);
    assert!(
        bench.logs.iter().any(|(event, why)| *event == "sleep_failed" && why.contains("No space"))
    );
    bench.wait(2 * MINUTE);
    assert_eq!(bench.show()["endCause"], "its files could not be saved");
}

#[test]
fn a_save_that_failed_is_tried_until_it_works() {
    let mut bench = sleeper(json!({}));
    bench.saves_fail = true;
    bench.wait(2 * HOUR);
    bench.saves_fail = false;
    bench.wait(11 * MINUTE);
    assert!(is_asleep(&mut bench));
}

#[test]
fn a_sandbox_that_the_platform_will_stop_is_saved_when_its_commands_end_or_time_runs_short() {
    let running = json!([{ "id": "a", "program": "make", "detached": false, "ageMs": 0 }]);
    for (commands, stopping_ms, sleeps) in
        [(json!([]), 0, true), (running.clone(), 8 * MINUTE, false), (running, 9 * MINUTE, true)]
    {
        let mut bench = sleeper(json!({}));
        bench.idle_ms = Some(0);
        bench.status = json!({ "stoppingMs": stopping_ms, "commands": commands });
        bench.wait(MINUTE);
        assert_eq!(is_asleep(&mut bench), sleeps, "after {stopping_ms} ms");
    }
}

#[test]
fn a_wake_that_finds_no_capacity_sleeps_on_and_one_that_finds_no_files_is_lost() {
    let mut bench = sleeper(json!({}));
    bench.wait(2 * HOUR);
    for (message, error) in [
        ("there is no container instance", "no_capacity"),
        ("Container failed to start", "internal_error"),
        ("no such image", "internal_error"),
        ("the snapshot service timed out", "unavailable"),
        ("The container connection is temporarily unavailable", "unavailable"),
        ("Snapshot \"0\" was not found.", "lease_lost"),
    ] {
        assert!(is_asleep(&mut bench));
        bench.start_error = Some(Platform { message: message.into() });
        assert_eq!(bench.on_lease("PUT", "/commands/a", Value::Null).1["error"], error);
    }
}

#[test]
fn a_sleep_longer_than_cloudflare_keeps_files_is_refused() {
    let (status, body) = Bench::new(json!({ "MAX_SLEEP": "30d" })).acquire(1, json!({}));
    assert!(status == 500 && body["message"].as_str().unwrap().contains("at most 29 days"));
}

#[test]
fn a_release_that_finds_the_runner_busy_still_leads_to_sleep_long_before_the_idle_time() {
    let mut bench = sleeper(json!({}));
    bench.is_too_busy_to_seal = true;
    assert_eq!(bench.on_lease("POST", "/keep?holder=0", json!({ "stopCommands": true })).0, 200);
    bench.wait(MINUTE);
    assert!(!is_asleep(&mut bench));
    bench.is_too_busy_to_seal = false;
    bench.wait(MINUTE);
    assert!(is_asleep(&mut bench));
}

#[test]
fn a_run_that_joins_a_sleeper_whose_files_are_gone_is_told_so_and_gets_no_empty_sandbox() {
    let mut bench = sleeper(json!({}));
    bench.wait(2 * HOUR);
    bench.start_error = Some(Platform { message: "Snapshot \"0\" was not found.".into() });
    let join = json!({ "sleeps": true, "spec": { "env": { "KEY": "hunter2" } } });
    for _ in 0..2 {
        assert_eq!(bench.acquire(2, join.clone()).1["error"], "lease_lost");
    }
    bench.start_error = None;
    assert_eq!(bench.acquire(3, join).0, 200);
}

#[test]
fn the_backstop_gives_a_wake_its_time_however_long_the_sleep_was() {
    let mut bench = sleeper(json!({}));
    bench.wait(72 * HOUR);
    bench.send(&format!("PUT /{}/commands/a", generation(1)), Value::Null);
    assert!(bench.machine.backstop().unwrap().ends_at > Some(bench.now + 3 * MINUTE));
}

#[test]
fn a_lease_that_was_retained_keeps_its_files_when_its_first_saves_fail() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({ "sleepAfterMs": MINUTE }));
    bench.saves_fail = true;
    bench.on_lease("POST", "/keep?holder=0", json!({ "stopCommands": true, "sleep": true }));
    bench.wait(HOUR);
    bench.saves_fail = false;
    bench.wait(11 * MINUTE);
    assert!(is_asleep(&mut bench));
}

#[test]
fn a_cancel_that_comes_with_a_release_or_after_it_does_not_keep_the_lease_awake() {
    for delay in [None, Some(MINUTE)] {
        let mut bench = sleeper(json!({}));
        bench.send(
            &format!("POST /{}/keep?holder=0", generation(1)),
            json!({ "stopCommands": true }),
        );
        delay.inspect(|ms| bench.wait(*ms));
        assert_eq!(bench.on_lease("POST", "/commands/a/control?holder=0", Value::Null).0, 200);
        bench.wait(5_000);
        assert!(is_asleep(&mut bench), "after {delay:?}");
    }
}

#[test]
fn a_wake_that_fails_says_that_nothing_ran_whatever_its_code() {
    use bridge_wire::lease::StopCause::Exited;
    for disk_is_full in [true, false] {
        let mut bench = sleeper(json!({}));
        bench.wait(2 * HOUR);
        bench.disk_is_full = disk_is_full;
        bench.start_error = Some(Exited { code: 1 });
        let (status, refusal) = bench.on_lease("PUT", "/commands/a", Value::Null);
        assert_eq!((status, &refusal["nothingRan"]), (500, &json!(true)), "{refusal}");
    }
}

#[test]
fn a_sandbox_whose_runner_lacks_a_route_is_refused_what_needs_that_and_is_not_replaced() {
    let mut bench = Bench::new(json!({}));
    let egress = json!({ "spec": { "egress": { "allowedHosts": ["example.com"] } } });
    bench.has_first_runner = true;
    assert_eq!(bench.acquire(1, egress).1["error"], "unsupported");
    bench.acquire(2, json!({}));
    assert_eq!(bench.acquire(3, json!({ "sleeps": true })).1["generation"], generation(2));
}

#[test]
fn a_held_lease_sleeps_when_idle() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({ "sleeps": true, "held": true, "sleepAfterMs": 500 }));
    bench.work = 1;
    bench.wait(500);
    assert!(is_asleep(&mut bench));
    ok(bench.start_command(""));
    assert_eq!(bench.work, 1);
}

#[test]
fn a_shared_lease_sleeps_when_its_last_run_leaves_and_wakes_for_the_next() {
    let mut bench = Bench::new(json!({}));
    let shared = json!({ "sleeps": true, "held": true });
    (1..=2).for_each(|number| drop(bench.acquire(number, shared.clone())));
    bench.keep("?holder=0", true);
    assert_eq!(bench.saves, 0);
    bench.work = 1;
    bench.keep("?holder=1", true);
    assert!(is_asleep(&mut bench));
    let next = ok(bench.acquire(3, shared));
    assert_eq!(pick(&next, "generation state"), json!([generation(1), "running"]));
    assert_eq!(bench.work, 1);
}

#[test]
fn a_lowered_limit_ends_a_lease_that_already_sleeps() {
    let mut bench = sleeper(json!({}));
    assert_eq!(ok(bench.on_lease("POST", "/sleep", json!({})))["deadline"], HOUR + 14 * 24 * HOUR);
    bench.policy.limits.iter_mut().for_each(|limits| limits.max_sleep_ms = Some(1_000));
    bench.evict();
    bench.wait(1_000);
    assert_eq!(bench.show()["endReason"], "expired");
    assert!(refused(bench.start_command(""), "lease_lost").contains("MAX_SLEEP"));
}
