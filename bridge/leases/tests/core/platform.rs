//! What Cloudflare does to containers and their snapshots.

use bridge_wire::lease::StopCause;
use serde_json::{Value, json};

use crate::bench::{Bench, DAY, GB, HOUR};

fn sleeper() -> Bench {
    let mut bench = Bench::new(json!({ "IMAGE": "first" }));
    bench.acquire(1, json!({ "saving": "always" }));
    bench.work = 1;
    bench.wait(2 * HOUR);
    bench
}

fn run(bench: &mut Bench) -> (u16, Value) {
    bench.on_lease("PUT", "/commands/a", Value::Null)
}

fn has_logged(bench: &Bench, wanted: &str) -> bool {
    bench.logs.iter().any(|(event, _)| *event == wanted)
}

#[test]
fn a_container_that_stops_unwarned_leaves_its_last_sleep_for_a_run_that_asks() {
    let mut bench = sleeper();
    run(&mut bench);
    bench.work = 2;
    bench.evict();
    bench.kill_sandbox(StopCause::Unknown);
    let (status, refusal) = run(&mut bench);
    assert!(status == 410 && refusal["hint"].as_str().unwrap().contains("resume"), "{refusal}");
    assert_eq!(bench.show()["state"], "asleep");

    let (_, lease) = bench.on_lease("POST", "/resume", json!({ "held": false }));
    assert_eq!((&lease["saved"]["rolledBackTo"], bench.work), (&json!(2 * HOUR), 1));
    bench.wait(2 * HOUR);
    assert_eq!(run(&mut bench).0, 200);
}

#[test]
fn a_wake_that_starts_empty_takes_no_command_and_sleeps_on() {
    let mut bench = sleeper();
    bench.status = json!({ "marks": [] });
    assert_eq!(run(&mut bench).1["error"], "internal_error");
    bench.status = json!({});
    assert_eq!((run(&mut bench).0, bench.work), (200, 1));
}

#[test]
fn a_sleeper_keeps_its_older_image_through_later_sleeps_and_says_so() {
    let mut bench = sleeper();
    assert_eq!(bench.show()["saved"]["hasOlderImage"], false);
    bench.policy.image = Some("second".into());
    bench.evict();
    assert_eq!(run(&mut bench).0, 200);
    bench.wait(2 * HOUR);
    assert!(bench.show()["saved"]["hasOlderImage"] == true && has_logged(&bench, "older_image"));
}

#[test]
fn a_chain_of_snapshots_is_as_large_as_all_and_as_old_as_the_first() {
    let mut bench = sleeper();
    for sleeps in 2..=16 {
        run(&mut bench);
        bench.wait(2 * DAY);
        let saved = bench.show()["saved"].take();
        assert_eq!(saved["bytes"], sleeps * GB);
        assert_eq!(saved["keptUntil"], 2 * HOUR + 29 * DAY);
        assert_eq!(has_logged(&bench, "files_large"), sleeps >= 10);
        assert_eq!(has_logged(&bench, "files_old"), sleeps >= 10);
    }
    // Only the platform knows whether they are gone.
    assert_eq!(run(&mut bench).0, 200);
}

#[test]
fn only_a_lease_that_has_no_files_yet_is_told_to_try_another_id() {
    let message = "The container connection is temporarily unavailable".into();
    let stuck = Some(StopCause::Platform { message });
    let mut bench = Bench::new(json!({}));
    bench.start_error = stuck.clone();
    let (_, refusal) = bench.acquire(1, json!({}));
    assert_eq!(refusal["tryAnotherId"], true);
    assert!(!refusal["hint"].as_str().unwrap().contains("image"));

    let mut bench = sleeper();
    bench.start_error = stuck;
    let (status, refusal) = run(&mut bench);
    assert_eq!((status, &refusal["tryAnotherId"]), (503, &Value::Null));
}
