//! A bridge tells its runner whose each command is, so that a run's end stops the right ones.

use end_to_end::raw::{Client, by, each, pick};
use serde_json::{Value, json};

on_both_bridges![
    a_release_stops_its_own_commands_and_those_of_no_holder,
    a_destroy_waits_for_the_last_holder,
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

fn a_destroy_waits_for_the_last_holder(bridge: &Client) {
    let [(first, own), (second, others)] = two_runs(bridge);
    let nobodys = bridge.leave(&first, "");
    for _ in 0..2 {
        assert_eq!(bridge.destroy(&first, &by(&first)).ok()["deferred"], true);
    }
    assert!(!bridge.runs(&first, &own));
    bridge.finish(&first, &nobodys);
    bridge.finish(&second, &others);
    bridge.keep(&second, &by(&second), true).refused(410, "lease_lost");
    assert_eq!(bridge.destroy(&second, &by(&second)).ok()["deferred"], Value::Null);
    assert_eq!(pick(&bridge.show(&first), "state endReason"), json!(["ended", "destroyed"]));
}
