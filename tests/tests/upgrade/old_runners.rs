//! Runs that share a sandbox whose released runner can only stop every command at once.

use end_to_end::raw::{Client, by, each, now, wait_until};
use end_to_end::{Bridge, Kind, Worker, eventually};
use serde_json::{Value, json};

use crate::released;

/// A reusable lease from a released bridge, which has then been upgraded.
fn upgraded(kind: Kind, variables: &[(&str, &str)], id: &str) -> Option<(Bridge, Client, Value)> {
    let mut process = released::start(kind, variables)?;
    let bridge = Client::of(&process);
    let lease = bridge.join(&json!({ "id": id }), json!({}));
    bridge.sh(&lease, "echo kept > note");
    process.restart();
    Some((process, bridge, lease))
}

fn no_run_stops_anothers_command(kind: Kind) {
    let Some((_process, bridge, lease)) = upgraded(kind, &[("LEASE_HOLD", "8s")], "a") else {
        return;
    };
    // It was stored with no size.
    let run = json!({ "held": true, "spareHolders": true, "instanceType": "standard-1" });
    let [first, second, _silent] = [(); 3].map(|()| bridge.join(&lease, run.clone()));
    assert_eq!(first["generation"], lease["generation"]);
    let [left, others] = [&first, &second].map(|it| bridge.leave(it, &by(it)));

    bridge.keep(&first, &by(&first), true).refused(409, "lease_busy");
    eventually("the silent run's hold runs out", || {
        wait_until(now() + 200);
        each(&bridge.renew(&second, &by(&second)).ok()["holders"], "id")
            == json!([second["holder"]])
    });
    bridge.finish(&second, &others);
    bridge.keep(&second, &by(&second), true).ok();
    assert!(!bridge.runs(&first, &left));

    let third = bridge.join(&lease, run);
    let command = bridge.leave(&third, &by(&third));
    bridge.keep(&second, &by(&second), true).refused(409, "lease_busy");
    bridge.destroy(&second, &by(&second)).refused(409, "lease_busy");
    bridge.finish(&third, &command);
}

#[test]
fn no_run_stops_anothers_command_on_the_local_bridge() {
    no_run_stops_anothers_command(Kind::Isolated);
}

#[test]
fn no_run_stops_anothers_command_on_workerd() {
    no_run_stops_anothers_command(Kind::Workerd);
}

#[test]
fn the_host_gets_no_receipt_for_a_stop_that_would_harm_another_run() {
    let Some((process, bridge, lease)) = upgraded(Kind::Isolated, &[], "pc-env-environment") else {
        return;
    };
    let worker =
        &mut Worker::start(process.config(json!({ "reuseLease": true, "keepAlive": true })));
    let [first, second] = [worker.acquire(), worker.acquire()];
    let script = "until test -e go; do sleep 0.05; done; cat note";
    let waiting = worker.send("environmentExecute", Worker::script(&second, script));
    eventually("it runs", || bridge.show(&lease)["commands"] != json!([]));

    assert_eq!(worker.call("environmentReleaseLease", Worker::naming(&first)), Value::Null);
    bridge.sh(&lease, "touch go");
    assert_eq!(worker.reply(waiting)["result"]["stdout"], "kept\n");
    assert_eq!(worker.call("environmentReleaseLease", Worker::naming(&second))["state"], "stopped");
}
