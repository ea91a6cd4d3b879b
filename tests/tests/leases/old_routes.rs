//! The leases of a client of the 0.1 bridge.

use end_to_end::overlay;
use end_to_end::raw::{Client, Reply, number, pick, text};
use serde_json::{Value, json};

on_both_bridges![
    health_has_the_0_1_shape_under_both_of_the_hosts_names,
    a_probe_runs_in_a_sandbox_that_it_then_destroys,
    acquire_and_resume_give_the_0_1_id_and_metadata_for_a_lease_that_ends_by_idling,
    a_release_for_reuse_keeps_the_sandbox_for_the_next_acquire,
];

const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

/// Posts what the 0.1 plugin sends, with `changes` laid over it.
fn post(bridge: &Client, path: &str, changes: Value) -> Reply {
    let usual = json!({
        "environmentId": UUID, "runId": UUID, "issueId": null, "reuseLease": false,
        "requestedCwd": "/workspace/old", "keepAlive": false, "sleepAfter": "10m",
        "normalizeId": true, "sessionStrategy": "named", "sessionId": "evermore", "timeoutMs": 300_000,
    });
    bridge.v1().once(&format!("POST {path}"), &overlay(usual, changes))
}

/// Gives the lease's id.
#[track_caller]
fn acquire(bridge: &Client, changes: Value) -> Value {
    post(bridge, "/leases/acquire", changes).ok()["providerLeaseId"].take()
}

fn exec(bridge: &Client, id: &Value, script: &str) -> Reply {
    let command = json!({ "providerLeaseId": id, "command": "sh", "args": ["-c", script] });
    bridge.v1().once("POST /exec", &command)
}

fn health_has_the_0_1_shape_under_both_of_the_hosts_names(bridge: &Client) {
    let expected = json!({
        "ok": true, "provider": "cloudflare",
        "bridgeVersion": bridge.get("/health").ok()["bridge"]["version"],
        "capabilities": { "reuseLease": true, "namedSessions": true, "previewUrls": false },
    });
    for prefix in ["/api/evermore-sandbox/v1", "/api/paperclip-sandbox/v1"] {
        assert_eq!(Client { prefix, ..bridge.clone() }.get("/health").ok(), expected);
    }
}

fn a_probe_runs_in_a_sandbox_that_it_then_destroys(bridge: &Client) {
    let probe = post(bridge, "/probe", json!({})).ok();
    let cwd = text(&probe["metadata"]["remoteCwd"]);
    assert!(cwd.ends_with("/workspace/old") && probe["summary"] != "", "{probe}");
    let metadata = json!({
        "provider": "cloudflare", "remoteCwd": cwd, "namedSessions": true, "stdout": format!("{cwd}\n"),
    });
    assert_eq!(probe, json!({ "ok": true, "summary": probe["summary"], "metadata": metadata }));
    assert_eq!(bridge.live_leases(), 0);
}

fn acquire_and_resume_give_the_0_1_id_and_metadata_for_a_lease_that_ends_by_idling(
    bridge: &Client,
) {
    let lease = post(bridge, "/leases/acquire", json!({})).ok();
    let id = text(&lease["providerLeaseId"]);
    let cwd = text(&lease["metadata"]["remoteCwd"]);
    assert_eq!(id.strip_prefix(&format!("pc-{UUID}-")).map(str::len), Some(8), "{id}");
    assert!(cwd.ends_with("/workspace/old"), "{cwd}");
    let expected = |resumed: bool| {
        json!({ "providerLeaseId": id, "metadata": {
            "provider": "cloudflare", "remoteCwd": cwd, "sandboxId": id, "sessionStrategy": "named",
            "sessionId": "evermore", "keepAlive": false, "sleepAfter": "10m", "normalizeId": true,
            "resumedLease": resumed,
        }})
    };
    assert_eq!(lease, expected(false));
    assert_eq!(
        post(bridge, "/leases/resume", json!({ "providerLeaseId": id })).ok(),
        expected(true)
    );
    let shown = bridge.show(&json!({ "id": id }));
    assert_eq!(pick(&shown, "owner/client owner/runId heldUntil"), json!(["0.1", UUID, null]));
    assert_eq!(number(&shown["deadline"]) - number(&shown["lastActiveAt"]), 600_000);
}

fn a_release_for_reuse_keeps_the_sandbox_for_the_next_acquire(bridge: &Client) {
    let reuse = json!({ "reuseLease": true, "keepAlive": true });
    let id = acquire(bridge, reuse.clone());
    assert_eq!(id, format!("pc-env-{UUID}"));
    exec(bridge, &id, "echo kept > ~/file").ok();
    let release = overlay(reuse.clone(), json!({ "providerLeaseId": id }));
    assert_eq!(post(bridge, "/leases/release", release).ok(), json!({ "ok": true }));
    assert_eq!(exec(bridge, &acquire(bridge, reuse), "cat ~/file").ok()["stdout"], "kept\n");
    bridge.v1().once(&format!("DELETE /leases/{}", text(&id)), &Value::Null).ok();
    exec(bridge, &id, "true").refused(409, "sandbox_state_lost");
}
