//! Leases that the host stored for a release, handed to today's worker. Each test first makes the
//! sandbox that its lease names.

use end_to_end::raw::{self, Client, number, terms, text};
use end_to_end::{Bridge, Kind, TOKEN, Worker};
use serde_json::{Value, json};

use crate::fixtures;

fn stored(release: &str, name: &str) -> Value {
    fixtures::json(&format!("{release}/metadata/{name}.json"))
}

fn worker_for(bridge: &Bridge) -> Worker {
    Worker::start(bridge.config(json!({ "reuseLease": true, "keepAlive": true })))
}

/// The lease still reaches the sandbox with the note, before and after a release for reuse.
fn is_reused(worker: &mut Worker, lease: &Value) {
    let note = |worker: &mut Worker, lease: &Value| {
        worker.call("environmentExecute", Worker::script(lease, "cat note"))["stdout"].take()
    };
    assert_eq!(note(worker, lease), "kept\n");
    worker.call("environmentReleaseLease", Worker::naming(lease));
    let resumed = worker.call("environmentResumeLease", Worker::naming(lease));
    assert_eq!(resumed["providerLeaseId"], lease["providerLeaseId"]);
    assert_eq!(note(worker, &resumed), "kept\n");
    worker.call("environmentReleaseLease", Worker::naming(&resumed));
}

fn native_sandbox(bridge: &Client, lease: &Value) -> Value {
    let record = &lease["metadata"]["bridgeLease"];
    let changes =
        json!({ "generation": record["generation"], "reusable": record["reusable"], "held": true });
    let made = bridge.put(&lease["providerLeaseId"], &terms(changes)).ok();
    for _ in 0..number(&record["turn"]) {
        bridge.keep(&made, "", false).ok();
        bridge.resume(&made, "", true).ok();
    }
    bridge.sh(&made, "echo kept > note");
    made
}

#[test]
fn a_released_lease_on_our_bridge_is_used_and_ended() {
    let Some(process) = Bridge::start(Kind::Isolated, &[]) else { return };
    let bridge = Client::of(&process);
    let worker = &mut worker_for(&process);

    let once = stored("236a8cc", "native");
    let sandbox = native_sandbox(&bridge, &once);
    let read = worker.call("environmentExecute", Worker::script(&once, "cat note"));
    assert_eq!(read["stdout"], "kept\n");
    assert_eq!(worker.call("environmentReleaseLease", Worker::naming(&once))["state"], "destroyed");
    assert_eq!(bridge.show(&sandbox)["endReason"], "destroyed");

    let reusable = stored("236a8cc", "native-resumed");
    let sandbox = native_sandbox(&bridge, &reusable);
    is_reused(worker, &reusable);
    worker.call("environmentDestroyLease", Worker::naming(&reusable));
    assert_eq!(bridge.show(&sandbox)["endReason"], "destroyed");

    let inherited = stored("236a8cc", "plugin-0.1");
    let settings = json!({ "environmentId": "old", "runId": "run", "reuseLease": true });
    bridge.v1().once("POST /leases/acquire", &settings).ok();
    bridge.sh(&bridge.show(&json!({ "id": inherited["providerLeaseId"] })), "echo kept > note");
    is_reused(worker, &inherited);
}

#[test]
fn a_released_lease_on_an_older_bridge_finds_its_marker() {
    finds_its_marker("236a8cc");
    finds_its_marker("07f904c");
}

fn finds_its_marker(release: &str) {
    for (name, kind, brand) in [
        ("v1-evermore", Kind::V1, "evermore"),
        ("v1-paperclip", Kind::V1, "paperclip"),
        ("stock", Kind::Stock, ""),
    ] {
        let Some(bridge) = Bridge::start(kind, &[("BRIDGE_BRAND", brand)]) else { return };
        let lease = stored(release, name);
        let id = &lease["providerLeaseId"];
        let marker = &lease["metadata"]["bridgeLease"]["marker"];
        // What that release's wrapper left on the sandbox's disk, and a note.
        let script = format!(
            "mkdir -p /workspace/evermore /var/tmp/.evermore-sandbox \
             && cd /var/tmp/.evermore-sandbox && mkdir commands slots \
             && ln -s {}/workspace/evermore lease && echo kept > /workspace/evermore/note",
            text(marker)
        );
        let (route, body) = match kind {
            Kind::V1 => (
                format!("POST /api/{brand}-sandbox/v1/exec"),
                json!({ "providerLeaseId": id, "command": "sh", "args": ["-c", script] }),
            ),
            _ => (
                format!("POST /v1/sandbox/{}/exec", text(id)),
                json!({ "argv": ["sh", "-c", script] }),
            ),
        };
        raw::request(&bridge.url, &route, Some(TOKEN), body.to_string().into()).ok();
        is_reused(&mut worker_for(&bridge), &lease);
    }
}
