//! Runs that share a reusable lease, each with its own hold and its own commands.

use end_to_end::raw::{Client, by, each, now, number, pick, terms, unique, wait_until};
use end_to_end::{Kind, eventually, overlay};
use serde_json::{Value, json};

use crate::bridges;

on_both_bridges![
    each_acquire_and_resume_makes_one_holder_however_often_it_is_repeated,
    a_resume_that_names_a_present_holder_takes_its_place_and_spares_its_commands,
    a_release_stops_its_own_commands_and_those_of_no_holder,
    a_repeated_release_spares_the_run_that_came_since,
    a_command_that_is_started_after_its_release_runs_until_any_release,
    a_renewal_moves_its_own_hold_alone,
    a_destroy_waits_for_the_last_holder,
    the_destroy_of_a_run_that_has_left_spares_the_next_run,
    a_destroy_is_immediate_by_hand_or_when_nobody_else_holds,
    a_client_that_names_no_holder_releases_everyone,
    another_kind_of_sandbox_spares_a_holder,
];
on_both_bridges![kind:
    a_holder_that_stops_renewing_loses_its_commands_and_nobody_elses,
    the_operators_cap_ends_a_lease_that_is_held_and_busy,
];

fn run(name: &str) -> Value {
    json!({
        "reusable": true, "held": true, "keepAlive": true,
        "owner": { "runId": name },
    })
}

/// Two runs on one lease, each with a command.
fn two_runs(bridge: &Client) -> [(Value, String); 2] {
    let first = bridge.acquire(run("first"));
    let second = bridge.join(&first, run("second"));
    [first, second].map(|lease| (lease.clone(), bridge.leave(&lease, &by(&lease))))
}

fn holders(bridge: &Client, lease: &Value) -> Value {
    each(&bridge.show(lease)["holders"], "id")
}

fn each_acquire_and_resume_makes_one_holder_however_often_it_is_repeated(bridge: &Client) {
    let id = json!(unique());
    let asked = [terms(run("first")), terms(run("second"))];
    let resume = json!({ "held": true, "key": unique() });
    for _ in 0..2 {
        let [first, second] = asked.each_ref().map(|asked| bridge.put(&id, asked).ok());
        let third = bridge.on(&first, "POST /resume?holder=99", resume.clone()).ok();
        assert_eq!(each(&json!([first, second, third]), "holder"), json!([0, 1, 2]));
        assert_eq!(
            pick(&third["holders"], "0/runId 1/runId 2/id 3"),
            json!(["first", "second", 2, null])
        );
    }
}

fn a_resume_that_names_a_present_holder_takes_its_place_and_spares_its_commands(bridge: &Client) {
    let [(first, command), _] = two_runs(bridge);
    let resume = json!({ "held": true, "key": unique() });
    let resumed = bridge.on(&first, &format!("POST /resume{}", by(&first)), resume).ok();
    assert_eq!(holders(bridge, &first), json!([1, resumed["holder"]]));
    bridge.finish(&first, &command);
}

fn a_release_stops_its_own_commands_and_those_of_no_holder(bridge: &Client) {
    let [(first, own), (second, others)] = two_runs(bridge);
    let nobodys = bridge.leave(&first, "");
    let kept = bridge.keep(&first, &by(&first), true).ok();
    assert!(!bridge.runs(&first, &own) && !bridge.runs(&first, &nobodys));
    assert_eq!(kept["heldUntil"], second["heldUntil"]);
    assert_eq!(holders(bridge, &first), json!([1]));
    bridge.finish(&second, &others);
    assert_eq!(bridge.keep(&second, &by(&second), true).ok()["heldUntil"], Value::Null);
}

fn a_repeated_release_spares_the_run_that_came_since(bridge: &Client) {
    let first = bridge.acquire(run("first"));
    bridge.keep(&first, &by(&first), true).ok();
    let second = bridge.join(&first, run("second"));
    let command = bridge.leave(&second, &by(&second));
    assert!(bridge.keep(&first, &by(&first), true).ok()["heldUntil"].is_u64());
    bridge.finish(&second, &command);
}

fn a_command_that_is_started_after_its_release_runs_until_any_release(bridge: &Client) {
    let [(first, _), (second, _)] = two_runs(bridge);
    bridge.keep(&first, &by(&first), true).ok();
    let late = bridge.leave(&first, &by(&first));
    assert!(bridge.runs(&first, &late));
    bridge.keep(&second, &by(&second), true).ok();
    assert!(!bridge.runs(&first, &late));
}

fn a_renewal_moves_its_own_hold_alone(bridge: &Client) {
    let [(first, _), (second, _)] = two_runs(bridge);
    let holds = |lease: &Value| each(&lease["holders"], "heldUntil");
    wait_until(number(&second["now"]) + 2);
    let (before, after) = (holds(&second), holds(&bridge.renew(&first, &by(&first)).ok()));
    assert!(number(&after[0]) > number(&before[0]) && after[1] == before[1], "{before} {after}");
    bridge.keep(&first, &by(&first), false).ok();
    assert_eq!(holds(&bridge.renew(&first, &by(&first)).ok()), json!([before[1]]));
}

fn a_destroy_waits_for_the_last_holder(bridge: &Client) {
    let [(first, own), (second, others)] = two_runs(bridge);
    for _ in 0..2 {
        assert_eq!(bridge.destroy(&first, &by(&first)).ok()["deferred"], true);
    }
    assert!(!bridge.runs(&first, &own));
    bridge.finish(&second, &others);
    bridge.keep(&second, &by(&second), true).refused(410, "lease_lost");
    assert_eq!(bridge.destroy(&second, &by(&second)).ok()["deferred"], Value::Null);
    assert_eq!(pick(&bridge.show(&first), "state endReason"), json!(["ended", "destroyed"]));
}

fn the_destroy_of_a_run_that_has_left_spares_the_next_run(bridge: &Client) {
    let first = bridge.acquire(run("first"));
    bridge.keep(&first, &by(&first), true).ok();
    let second = bridge.join(&first, run("second"));
    let command = bridge.leave(&second, &by(&second));
    assert_eq!(bridge.destroy(&first, &by(&first)).ok()["deferred"], true);
    bridge.finish(&second, &command);
    assert_eq!(bridge.sh(&second, "echo at work"), "at work\n");
}

fn a_destroy_is_immediate_by_hand_or_when_nobody_else_holds(bridge: &Client) {
    let [(shared, _), _] = two_runs(bridge);
    let [(last, _), (other, _)] = two_runs(bridge);
    bridge.keep(&other, &by(&other), false).ok();
    for (lease, query) in [(&shared, String::new()), (&last, by(&last))] {
        assert_eq!(bridge.destroy(lease, &query).ok()["deferred"], Value::Null);
        assert_eq!(bridge.show(lease)["state"], "ended");
    }
}

fn a_client_that_names_no_holder_releases_everyone(bridge: &Client) {
    let [(lease, one), (_, other)] = two_runs(bridge);
    assert_eq!(pick(&bridge.keep(&lease, "", true).ok(), "heldUntil holders"), json!([null, []]));
    assert!(!bridge.runs(&lease, &one) && !bridge.runs(&lease, &other));
}

fn another_kind_of_sandbox_spares_a_holder(bridge: &Client) {
    let lease = bridge.acquire(run("first"));
    let command = bridge.leave(&lease, &by(&lease));
    let larger = terms(overlay(run("second"), json!({ "spec": { "instanceType": "standard-4" } })));
    bridge.put(&lease["id"], &larger).refused(409, "lease_busy");
    bridge.finish(&lease, &command);
    bridge.keep(&lease, &by(&lease), true).ok();
    assert_eq!(bridge.put(&lease["id"], &larger).ok()["generation"], larger["generation"]);
}

fn a_holder_that_stops_renewing_loses_its_commands_and_nobody_elses(kind: Kind) {
    let Some((_process, bridge)) = bridges::start(kind, &[("LEASE_HOLD", "5s")]) else { return };
    let [(first, own), (second, others)] = two_runs(&bridge);
    let nobodys = bridge.leave(&second, "");
    eventually("the first run's command is stopped", || {
        wait_until(now() + 200);
        bridge.renew(&second, &by(&second)).ok();
        !bridge.runs(&first, &own)
    });
    assert_eq!(holders(&bridge, &second), json!([1]));
    bridge.finish(&second, &others);
    bridge.finish(&second, &nobodys);
    assert_eq!(bridge.ended(&second)["endReason"], "abandoned");
}

fn the_operators_cap_ends_a_lease_that_is_held_and_busy(kind: Kind) {
    let Some((_process, bridge)) = bridges::start(kind, &[("MAX_LIFETIME", "6s")]) else { return };
    let [(first, _), (second, _)] = two_runs(&bridge);
    assert_eq!(second["bridge"]["limits"]["maxLifetimeMs"], 6_000);
    let end = number(&first["createdAt"]) + 6_000;
    assert_eq!(bridge.renew(&second, &by(&second)).ok()["deadline"], end);
    let ended = bridge.ended(&first);
    assert!(number(&ended["now"]) >= end && ended["endReason"] == "expired", "{ended:#}");
    assert!(ended["endCause"].to_string().contains("MAX_LIFETIME"), "{ended:#}");
}
