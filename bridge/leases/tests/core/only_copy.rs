//! A lease sleeps whenever it would end without its owner asking.

use bridge_leases::Ledger;
use bridge_wire::lease::{Saving, StopCause};
use serde_json::{Value, json};

use crate::bench::{Bench, DAY, HOUR, MINUTE, acquire, generation};

/// A minute of `standard-1` with its CPU busy.
const BUSY_MINUTE: u64 = 80_016_000 / 60;
const SOME_WORK: u32 = 7;

fn with_work(mut bench: Bench, mut terms: Value) -> Bench {
    terms.as_object_mut().unwrap().entry("saving").or_insert("always".into());
    assert_eq!(bench.acquire(1, terms).0, 200);
    bench.work = SOME_WORK;
    bench
}

/// The files that the lease's owner finds on coming back.
fn work_found(bench: &mut Bench) -> Option<u32> {
    bench.idle_ms = Some(u64::MAX);
    bench.status = json!({});
    let resume = json!({ "held": true, "budgetNanoUsd": 10_000 * BUSY_MINUTE });
    (bench.on_lease("POST", "/resume", resume).0 == 200).then_some(bench.work)
}

#[test]
fn each_unasked_ending_is_a_sleep_or_an_end_as_the_lease_says() {
    type Fault = fn(&mut Bench);
    let ways: [(&str, Value, Fault); 9] = [
        ("idle", json!({}), |_| ()),
        ("idle with no bridge", json!({}), |bench| {
            bench.now += HOUR;
            bench.kill_sandbox(StopCause::Idle);
        }),
        ("abandoned", json!({ "held": true }), |bench| bench.idle_ms = Some(0)),
        ("over budget", json!({ "budgetNanoUsd": BUSY_MINUTE }), |_| ()),
        ("killed", json!({}), |bench| bench.kill_sandbox(StopCause::OutOfMemory)),
        ("rebooted", json!({}), |bench| {
            bench.evict();
            bench.sandbox = None;
        }),
        ("silent", json!({}), |bench| bench.idle_ms = None),
        ("busy for a day", json!({}), |bench| bench.idle_ms = Some(0)),
        ("replaced", json!({}), |bench| bench.status = json!({ "bootId": "stranger" })),
    ];
    for (way, terms, fault) in ways {
        for saving in ["never", "unlessIdle", "always"] {
            let mut terms = terms.clone();
            terms["saving"] = saving.into();
            let mut bench = with_work(Bench::local(json!({})), terms);
            fault(&mut bench);
            bench.wait(if way == "busy for a day" { DAY + 2 * HOUR } else { 2 * HOUR });
            assert_eq!(bench.sandbox, None, "{way}, {saving}");
            let sleeps = saving == "always" || saving == "unlessIdle" && !way.starts_with("idle");
            assert_eq!(work_found(&mut bench), sleeps.then_some(SOME_WORK), "{way}, {saving}");
        }
    }
}

#[test]
fn a_hard_expiry_and_the_cap_on_a_lifetime_end_even_a_sleeper() {
    for (variables, terms) in [
        (json!({}), json!({ "expiresAt": 4 * HOUR })),
        (json!({ "MAX_LIFETIME": "3h" }), json!({})),
    ] {
        let mut bench = with_work(Bench::local(variables), terms);
        bench.wait(2 * HOUR);
        assert_eq!(bench.show()["state"], "asleep");
        bench.wait(HOUR);
        assert_eq!(bench.show()["endReason"], "expired");
    }
}

#[test]
fn a_sleeper_with_no_limit_never_expires() {
    let mut bench = with_work(Bench::local(json!({})), json!({}));
    bench.wait(1000 * DAY);
    assert_eq!(work_found(&mut bench), Some(SOME_WORK));
}

#[test]
fn a_release_leaves_it_awake_and_a_conditional_destroy_ends_it_unless_it_sleeps_at_release() {
    for sleeps in [false, true] {
        let terms = json!({ "reusable": false, "held": true, "sleeps": sleeps });
        let mut bench = with_work(Bench::new(json!({})), terms.clone());
        let (status, _) = bench.on_lease("DELETE", "?holder=0&ifIdleMs=0", Value::Null);
        assert_eq!(status, if sleeps { 409 } else { 200 });

        let mut bench = with_work(Bench::new(json!({})), terms);
        bench.on_lease("POST", "/keep?holder=0", json!({ "stopCommands": true }));
        assert_eq!(bench.sandbox.is_none(), sleeps);
    }
}

#[test]
fn a_spent_budget_is_named_to_a_run_that_brings_no_other() {
    let mut bench = with_work(Bench::new(json!({})), json!({ "budgetNanoUsd": BUSY_MINUTE }));
    bench.wait(2 * MINUTE);
    for (method, path) in [("PUT", "/commands/a"), ("GET", "/commands/a"), ("POST", "/resume")] {
        assert_eq!(bench.on_lease(method, path, json!({ "held": true })).1["error"], "over_budget");
    }
    assert_eq!(work_found(&mut bench), Some(SOME_WORK));
}

#[test]
fn a_forced_sleep_asks_again_for_a_seal_that_was_lost_on_its_way() {
    let mut bench = with_work(Bench::new(json!({})), json!({}));
    bench.lost_seals = 2;
    let (_, lease) = bench.on_lease("POST", "/sleep", json!({ "force": true }));
    assert_eq!(lease["state"], "asleep");
    assert!(bench.calls.contains(&"/seal".into()), "its commands ran on while it was saved");
}

#[test]
fn a_keep_and_a_forced_sleep_work_on_any_lease() {
    let faults: [fn(&mut Bench); 3] =
        [|_| (), |bench| bench.has_first_runner = true, |bench| bench.is_too_busy_to_seal = true];
    for fault in faults {
        for saving in ["never", "always"] {
            let bench = Bench::new(json!({ "MAX_SLEEPERS": 1 }));
            let mut bench = with_work(bench, json!({ "saving": saving }));
            fault(&mut bench);
            let keep = json!({ "stopCommands": true, "sleep": true });
            assert_eq!(bench.on_lease("POST", "/keep?holder=0", keep).0, 200);
            let (_, lease) = bench.on_lease("POST", "/sleep", json!({ "force": true }));
            assert_eq!((lease["state"].as_str(), &bench.sandbox), (Some("asleep"), &None));
            assert_eq!(work_found(&mut bench), Some(SOME_WORK));
        }
    }
}

#[test]
fn a_bridge_that_is_full_of_sleepers_refuses_only_a_plain_request_to_sleep() {
    let mut bench = with_work(Bench::new(json!({ "MAX_SLEEPERS": 1 })), json!({}));
    assert_eq!(bench.on_lease("POST", "/sleep", json!({})).1["error"], "lease_limit");
    assert!(!bench.calls.contains(&"/seal".into()), "the refused sleep ended its processes");
    bench.wait(2 * DAY);
    assert!(bench.logs.iter().any(|(event, _)| *event == "too_many_sleepers"));
    assert_eq!(work_found(&mut bench), Some(SOME_WORK));
}

#[test]
fn files_that_need_no_save_are_kept_when_every_save_fails() {
    for terms in [json!({}), json!({ "budgetNanoUsd": BUSY_MINUTE })] {
        let mut bench = with_work(Bench::local(json!({})), terms);
        bench.saves_fail = true;
        bench.wait(2 * DAY);
        assert_eq!(bench.sandbox, None);
        assert_eq!(work_found(&mut bench), Some(SOME_WORK));
    }
}

#[test]
fn a_save_that_failed_once_does_not_end_a_lease_that_is_busy_afterwards() {
    let mut bench = with_work(Bench::new(json!({ "MAX_IDLE": "2h" })), json!({}));
    bench.saves_fail = true;
    assert_eq!(bench.on_lease("POST", "/sleep", json!({})).0, 500);
    bench.idle_ms = Some(0);
    bench.wait(3 * HOUR);
    assert_eq!(work_found(&mut bench), Some(SOME_WORK));
}

#[test]
fn a_named_lease_is_not_replaced_by_one_of_another_kind() {
    let mut bench = with_work(Bench::new(json!({})), json!({ "name": "dev" }));
    let other = json!({ "name": "dev", "spec": { "instanceType": "standard-2" } });
    assert_eq!(bench.acquire(2, other).1["error"], "lease_busy");
    assert_eq!(work_found(&mut bench), Some(SOME_WORK));
}

#[test]
fn one_runs_destroy_does_not_end_the_work_of_another_that_is_killed() {
    let mut bench = with_work(Bench::new(json!({})), json!({ "held": true }));
    bench.acquire(2, json!({ "held": true }));
    assert_eq!(bench.on_lease("DELETE", "?holder=1", Value::Null).1["deferred"], true);
    bench.wait(HOUR);
    assert_eq!(work_found(&mut bench), Some(SOME_WORK));
}

#[test]
fn a_record_from_before_saving_saves_unless_a_0_1_client_made_it() {
    for (client, saving) in [("0.1", Saving::Never), ("plugin", Saving::Always)] {
        let bench = with_work(Bench::new(json!({})), json!({ "owner": { "client": client } }));
        let mut stored: Value = serde_json::from_str(bench.stored.as_ref().unwrap()).unwrap();
        stored["version"] = 2.into();
        stored["lease"]["terms"].as_object_mut().unwrap().remove("saving").unwrap();
        let ledger = Ledger::decode(stored.to_string().as_bytes(), &bench.policy).unwrap();
        assert_eq!(ledger.view(&"a".parse().unwrap(), &bench.policy, 0).unwrap().saving, saving);
    }
}

#[test]
fn no_schedule_without_a_destroy_loses_work() {
    let lease = generation(1);
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let is_local = rng.bool();
        let variables = json!({ "MAX_IDLE": "3h", "MAX_SLEEPERS": rng.u8(1..3) });
        let bench = if is_local { Bench::local(variables) } else { Bench::new(variables) };
        let terms = |rng: &mut fastrand::Rng| {
            json!({
                "name": "dev", "saving": "always", "held": rng.bool(), "keepAlive": rng.bool(),
                "sleeps": rng.u8(..4) == 0, "sleepAfterMs": 10 * MINUTE,
                "budgetNanoUsd": rng.bool().then_some(5 * BUSY_MINUTE),
            })
        };
        let mut bench = with_work(bench, terms(&mut rng));
        bench.acknowledged = Some(bench.work);
        for number in 2..40 {
            match rng.u8(..14) {
                0..3 => _ = bench.send(&format!("PUT /{lease}/commands/a"), Value::Null),
                3 => {
                    let mut terms = terms(&mut rng);
                    terms["spec"] = json!({ "instanceType": rng.choice(["lite", "standard-1"]) });
                    bench.send("PUT", acquire(number, terms));
                }
                4 | 5 => {
                    let action = rng.choice(["resume", "renew", "keep", "sleep"]).unwrap();
                    let body = json!({
                        "held": rng.bool(), "stopCommands": rng.bool(), "force": rng.bool(),
                        "budgetNanoUsd": 5 * BUSY_MINUTE,
                    });
                    bench.send(&format!("POST /{lease}/{action}?holder={}", rng.u8(..3)), body);
                }
                6 => bench.evict(),
                7 => bench.idle_ms = rng.choice([None, Some(0), Some(u64::MAX)]).unwrap(),
                8 => bench.start_error = rng.bool().then_some(StopCause::Exited { code: 1 }),
                // On Cloudflare each of these two can lose what was not saved.
                9 if is_local => bench.kill_sandbox(StopCause::OutOfMemory),
                10 if is_local => {
                    bench.saves_fail = rng.bool();
                    bench.disk_is_full = rng.u8(..3) == 0;
                }
                11 => bench.wait(rng.choice([10, 5_000, 20 * MINUTE]).unwrap()),
                _ => (0..rng.u8(..8)).for_each(|_| _ = bench.finish_next_task()),
            }
        }
        bench.disk_is_full = false;
        bench.wait(DAY + 7 * HOUR);
        assert_eq!(bench.sandbox, None, "seed {seed}: {:?}", bench.stored);
        bench.start_error = None;
        let found = work_found(&mut bench);
        let lease = bench.show();
        assert_eq!(found, bench.acknowledged, "seed {seed}: {lease}");
    }
}
