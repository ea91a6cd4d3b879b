//! The rules that take hours, or a fault that is hard to make on a real bridge.

use bridge_leases::{Ledger, Unreadable, cloudflare};
use bridge_wire::lease::{Limits, StopCause};
use bridge_wire::runner::Stop;
use serde_json::{Value, json};

use crate::bench::{Bench, HOUR, MINUTE, generation};
use crate::replies::of_holders;

fn ends_after(bench: &mut Bench, ms: u64, reason: &str) {
    bench.wait(ms - 1);
    assert!(bench.sandbox.is_some(), "it ended early");
    bench.wait(2_500);
    assert_eq!((bench.sandbox.clone(), bench.show()["endReason"].as_str()), (None, Some(reason)));
}

#[test]
fn a_runner_that_always_claims_to_be_busy_is_believed_for_24_hours() {
    let mut bench = Bench::new(json!({}));
    bench.idle_ms = Some(0);
    bench.acquire(1, json!({}));
    ends_after(&mut bench, 25 * HOUR, "idle");
}

#[test]
fn a_silent_runner_is_spared_for_five_minutes_but_not_past_a_hard_deadline() {
    for (expires_at, lasts, reason) in
        [(Value::Null, 65 * MINUTE, "idle"), (json!(HOUR + 61 * MINUTE), 61 * MINUTE, "expired")]
    {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, json!({ "expiresAt": expires_at }));
        bench.idle_ms = None;
        ends_after(&mut bench, lasts, reason);
    }
}

#[test]
fn the_cap_on_a_lifetime_ends_a_lease_that_is_held_and_busy() {
    let mut bench = Bench::new(json!({ "MAX_LIFETIME": "20m" }));
    bench.idle_ms = Some(0);
    bench.acquire(1, json!({ "held": true, "keepAlive": true }));
    bench.wait(10 * MINUTE);
    let (_, renewed) = bench.on_lease("POST", "/renew?holder=0", Value::Null);
    assert_eq!(renewed["deadline"], HOUR + 20 * MINUTE);
    ends_after(&mut bench, 10 * MINUTE, "expired");
    assert!(bench.show()["endCause"].as_str().unwrap().contains("MAX_LIFETIME"));
}

#[test]
fn a_run_that_stops_renewing_loses_its_commands_and_the_last_one_the_lease() {
    let mut bench = Bench::new(json!({}));
    (1..=2).for_each(|number| drop(bench.acquire(number, json!({ "held": true }))));
    bench.wait(10 * MINUTE);
    bench.on_lease("POST", "/renew?holder=1", Value::Null);
    bench.wait(5 * MINUTE);
    assert_eq!(bench.stops, [Stop { holder: Some(0), spare_unowned: true }]);
    assert_eq!(of_holders(&bench.show(), "id"), json!([1]));
    ends_after(&mut bench, 10 * MINUTE, "abandoned");
}

#[test]
fn a_crashed_run_does_not_end_what_a_later_run_kept_for_reuse() {
    let mut bench = Bench::new(json!({}));
    (1..=2).for_each(|number| drop(bench.acquire(number, json!({ "held": true }))));
    bench.on_lease("POST", "/keep?holder=1", json!({ "stopCommands": false }));
    ends_after(&mut bench, HOUR, "idle");
}

#[test]
fn a_client_that_resumes_may_go_on_renewing_and_releasing_as_its_first_holder() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({ "held": true }));
    for holder in 0..2 {
        bench.on_lease("POST", &format!("/resume?holder={holder}"), json!({ "held": true }));
    }
    for _ in 0..3 {
        bench.wait(10 * MINUTE);
        assert_eq!(bench.on_lease("POST", "/renew?holder=0", Value::Null).1["holder"], 2);
    }
    bench.on_lease("POST", "/keep?holder=0", json!({ "stopCommands": false }));
    ends_after(&mut bench, HOUR, "idle");
}

#[test]
fn a_deferred_destroy_outlasts_an_eviction_and_waits_for_a_hold_that_lapses() {
    let mut bench = Bench::new(json!({}));
    (1..=2).for_each(|number| drop(bench.acquire(number, json!({ "held": true }))));
    assert_eq!(bench.on_lease("DELETE", "?holder=1", Value::Null).1["deferred"], true);
    bench.evict();
    ends_after(&mut bench, 15 * MINUTE, "destroyed");
}

#[test]
fn a_lease_that_cannot_be_saved_starts_nothing_and_one_that_runs_is_saved_later() {
    let mut bench = Bench::new(json!({}));
    bench.disk_is_full = true;
    let (status, error) = bench.acquire(1, json!({}));
    assert!(
        status == 500 && error["message"].as_str().unwrap().contains("No space left"),
        "{error}"
    );
    assert_eq!(bench.started.len(), 0);
    bench.disk_is_full = false;
    bench.acquire(1, json!({}));
    bench.disk_is_full = true;
    bench.logs = Vec::new();
    assert_eq!(bench.acquire(2, json!({})).0, 200);
    bench.wait(MINUTE);
    assert_eq!(bench.logs.iter().filter(|(event, _)| *event == "save_failed").count(), 1);
    bench.disk_is_full = false;
    bench.wait(5_000);
    bench.evict();
    assert_eq!(bench.show()["holders"][1]["id"], 1);
}

#[test]
fn only_a_start_error_that_may_pass_is_worth_repeating() {
    for (message, code) in [
        ("The container ran out of memory", "internal_error"),
        ("too many subprocesses", "internal_error"),
        ("No such image available", "internal_error"),
        ("there is no application that matches", "internal_error"),
        ("no container application assigned", "internal_error"),
        ("There is no container instance that can be provided", "no_capacity"),
        ("Network connection lost", "unavailable"),
    ] {
        let mut bench = Bench::new(json!({}));
        bench.start_error = Some(StopCause::Platform { message: message.into() });
        let (_, error) = bench.acquire(1, json!({}));
        assert!(
            error["error"] == code && error["message"].as_str().unwrap().contains(message),
            "{error}"
        );
        assert_eq!((bench.now, bench.has_slot), (HOUR, false));
    }
}

#[test]
fn a_variable_s_value_is_compared_but_never_stored_shown_or_logged() {
    let mut bench = Bench::new(json!({}));
    let with = |value: &str| json!({ "spec": { "env": { "KEY": value } } });
    let (_, first) = bench.acquire(1, with("hunter2"));
    assert_eq!(bench.acquire(2, with("hunter2")).1["generation"], first["generation"]);
    assert!(
        !format!("{:?}{:?}{}", bench.stored.clone(), bench.logs.clone(), bench.show())
            .contains("hunter2")
    );
    assert_ne!(bench.acquire(3, with("other")).1["generation"], first["generation"]);
}

#[test]
fn a_record_stays_small_however_often_its_lease_is_used() {
    let mut bench = Bench::new(json!({}));
    for number in 1..500 {
        let (_, lease) = bench.acquire(number, json!({ "held": true }));
        bench.on_lease(
            "POST",
            &format!("/keep?holder={}", lease["holder"]),
            json!({ "stopCommands": true }),
        );
    }
    assert!(bench.stored.unwrap().len() < 6_000);
}

#[test]
fn limits_take_a_number_or_padded_text_and_nonsense_is_an_error_that_names_the_variable() {
    let limits = |variables: Value| cloudflare::policy(variables.as_object().unwrap()).limits;
    assert_eq!(
        limits(json!({ "MAX_LEASES": 3, "MAX_IDLE": " 2s\n", "LEASE_HOLD": "" })),
        Ok(Limits { max_leases: 3, max_idle_ms: 2_000, ..Limits::default() })
    );
    for name in ["MAX_LEASES", "MAX_IDLE", "LEASE_HOLD", "MAX_LIFETIME"] {
        for nonsense in
            [json!("0"), json!("many"), json!("-1s"), json!(1.5), json!(true), json!({})]
        {
            assert!(limits(json!({ name: nonsense })).unwrap_err().message.contains(name));
        }
    }
}

#[test]
fn a_record_in_a_later_format_is_refused_and_not_misread() {
    let policy = cloudflare::policy(&Default::default());
    assert_eq!(Ledger::decode(br#"{"version":4}"#, &policy), Err(Unreadable::Newer(4)));
}

#[test]
fn a_sandbox_that_cannot_be_looked_for_is_tried_again_and_can_still_expire_or_be_destroyed() {
    for (ending, reason) in [
        ("recovers", Value::Null),
        ("expires", json!("expired")),
        ("is destroyed", json!("destroyed")),
    ] {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, json!({ "expiresAt": HOUR + 10 * MINUTE }));
        bench.evict();
        bench.finds_fail = true;
        bench.wait(if ending == "expires" { 11 * MINUTE } else { 2 * MINUTE });
        if ending == "is destroyed" {
            assert_eq!(bench.on_lease("DELETE", "", Value::Null).0, 200);
        }
        assert_eq!(bench.sandbox.is_some(), reason.is_null(), "it {ending}");
        bench.finds_fail = false;
        assert_eq!(bench.show()["endReason"], reason);
    }
}

#[test]
fn a_withdrawn_acquire_ends_its_lease_unless_another_run_has_taken_that_up() {
    for is_taken_up in [false, true] {
        let mut bench = Bench::new(json!({}));
        bench.acquire(1, json!({ "held": true }));
        if is_taken_up {
            bench.acquire(2, json!({ "held": true }));
            bench.on_lease("POST", "/keep?holder=1", json!({ "stopCommands": true }));
        }
        for _ in 0..2 {
            assert_eq!(bench.on_lease("POST", "/withdraw", Value::Null).0, 200);
        }
        assert_eq!(bench.show()["holders"], json!([]));
        bench.wait(30 * MINUTE);
        assert_eq!(bench.sandbox.is_some(), is_taken_up);
    }
}

#[test]
fn a_withdrawn_join_leaves_the_lease_to_its_other_holders_and_cannot_be_repeated() {
    let mut bench = Bench::new(json!({}));
    (1..=2).for_each(|number| drop(bench.acquire(number, json!({ "held": true }))));
    bench.ask(&format!("POST /{}/withdraw", generation(2)), Value::Null);
    assert_eq!(bench.acquire(2, json!({ "held": true })).1["error"], "lease_lost");
    let holders = bench.show()["holders"].take();
    assert!(holders[0]["id"] == 0 && holders[1].is_null(), "{holders}");
}

#[test]
fn a_secret_in_a_spec_is_never_stored_in_the_record_shown_or_compared() {
    let mut bench = Bench::new(json!({}));
    let with = |value: &str| {
        let secret = json!({ "name": "KEY", "placeholder": "stand-in", "value": value });
        let egress = json!({ "protected": { "KEY": ["api.example.com"] } });
        json!({ "spec": { "egress": egress, "secrets": [secret] } })
    };
    assert_eq!(bench.acquire(1, with("hunter2")).0, 200);
    assert!(!format!("{:?}{}", bench.stored.clone(), bench.show()).contains("hunter2"));
    assert!(bench.vault.clone().unwrap().contains("hunter2"));
    assert_eq!(bench.acquire(2, with("other")).1["generation"], generation(1));
}
