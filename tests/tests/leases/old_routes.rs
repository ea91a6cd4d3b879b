//! The leases of a client of the 0.1 bridge.

use bridge_wire::ids::hex;
use end_to_end::overlay;
use end_to_end::raw::{Client, Reply, number, pick, text};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

on_both_bridges![
    health_has_the_0_1_shape_under_both_of_the_hosts_names,
    a_probe_runs_in_a_sandbox_that_it_then_destroys,
    acquire_and_resume_give_the_0_1_id_and_metadata_for_a_lease_that_ends_by_idling,
    a_name_that_an_id_cannot_hold_gets_the_plugins_hash,
    a_release_for_reuse_keeps_the_sandbox_for_the_next_acquire,
    release_and_delete_destroy_can_be_repeated_and_nothing_revives_the_sandbox,
    a_bad_setting_is_refused_by_name,
];

const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

/// Posts what the 0.1 plugin sends, with `changes` laid over it.
pub fn post(bridge: &Client, path: &str, changes: Value) -> Reply {
    let usual = json!({
        "environmentId": UUID, "runId": UUID, "issueId": null, "reuseLease": false,
        "requestedCwd": "/workspace/old", "keepAlive": false, "sleepAfter": "10m",
        "normalizeId": true, "sessionStrategy": "named", "sessionId": "evermore", "timeoutMs": 300_000,
    });
    bridge.v1().once(&format!("POST {path}"), &overlay(usual, changes))
}

/// Gives the lease's id.
#[track_caller]
pub fn acquire(bridge: &Client, changes: Value) -> Value {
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
    let (id, cwd) = (text(&lease["providerLeaseId"]), text(&lease["metadata"]["remoteCwd"]));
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

fn a_name_that_an_id_cannot_hold_gets_the_plugins_hash(bridge: &Client) {
    let id_for = |name: &str, normalize: bool| {
        let changes =
            json!({ "environmentId": name, "normalizeId": normalize, "reuseLease": true });
        acquire(bridge, changes)
    };
    for (name, normalize, stem) in [
        ("Prod_1", true, "prod-1"),
        ("环😀x/", false, "--x"),
        ("a--b", true, "a--b"),
        (&"x".repeat(70), true, &"x".repeat(38)),
    ] {
        let whole = format!("pc-env-{name}");
        let hash = hex(&Sha256::digest(format!("{}:{whole}", whole.len()))[..8]);
        assert_eq!(id_for(name, normalize), format!("pc-env-{stem}--{hash}"));
    }
    assert_eq!(id_for("Prod_1", false), "pc-env-Prod_1");
}

fn a_release_for_reuse_keeps_the_sandbox_for_the_next_acquire(bridge: &Client) {
    let reuse = json!({ "reuseLease": true, "keepAlive": true });
    let id = acquire(bridge, reuse.clone());
    assert_eq!(id, format!("pc-env-{UUID}"));
    exec(bridge, &id, "echo kept > ~/file").ok();
    let release = overlay(reuse.clone(), json!({ "providerLeaseId": id }));
    assert_eq!(post(bridge, "/leases/release", release).ok(), json!({ "ok": true }));
    assert_eq!(exec(bridge, &acquire(bridge, reuse), "cat ~/file").ok()["stdout"], "kept\n");
}

fn release_and_delete_destroy_can_be_repeated_and_nothing_revives_the_sandbox(bridge: &Client) {
    for deletes in [false, true] {
        let id = acquire(bridge, json!({}));
        for id in [&id, &id, &json!("pc-never-seen")] {
            let reply = match deletes {
                true => bridge.v1().once(&format!("DELETE /leases/{}", text(id)), &Value::Null),
                false => post(bridge, "/leases/release", json!({ "providerLeaseId": id })),
            };
            assert_eq!(reply.ok(), json!({ "ok": true }));
        }
        exec(bridge, &id, "true").refused(409, "sandbox_state_lost");
        let resume = post(bridge, "/leases/resume", json!({ "providerLeaseId": id }));
        resume.refused(409, "sandbox_state_lost");
        assert_eq!(bridge.live_leases(), 0);
    }
}

fn a_bad_setting_is_refused_by_name(bridge: &Client) {
    for (path, changes, named) in [
        ("/leases/acquire", json!({ "environmentId": null }), "environmentId"),
        ("/leases/acquire", json!({ "sleepAfter": "soon" }), "sleepAfter"),
        ("/probe", json!({ "sessionStrategy": "other" }), "sessionStrategy"),
        ("/leases/resume", json!({}), "providerLeaseId"),
        ("/exec", json!({ "command": "true" }), "providerLeaseId"),
        ("/exec", json!({ "providerLeaseId": "../x", "command": "true" }), "lease id"),
    ] {
        let message = post(bridge, path, changes).refused(400, "invalid_request");
        assert!(message.contains(named), "{message}");
    }
    assert_eq!(bridge.live_leases(), 0);
}
