//! The routes of the 0.1 bridge.

use serde_json::json;

use crate::fixture::Setup;

crate::harness::tests![
    a_0_1_client_acquires_runs_resumes_and_releases,
    a_0_1_probe_leaves_no_sandbox_and_errors_have_the_0_1_codes,
];

const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

fn a_0_1_client_acquires_runs_resumes_and_releases(setup: Setup) {
    let (bridge, id) = (setup.start(), format!("pc-env-{UUID}"));
    let post = |path: &str, body| bridge.v1.call(&format!("POST {path}"), body);
    let acquire = |reuse: bool| {
        let body = json!({ "environmentId": UUID, "runId": UUID, "issueId": null, "reuseLease": reuse, "keepAlive": reuse });
        post("/leases/acquire", body).ok()
    };
    let mut lease = acquire(true);
    let cwd = lease["metadata"]["remoteCwd"].clone();
    let metadata = json!({
        "provider": "cloudflare", "remoteCwd": cwd, "sandboxId": id, "sessionStrategy": "named",
        "sessionId": "evermore", "keepAlive": true, "sleepAfter": "1h", "normalizeId": true, "resumedLease": false,
    });
    assert_eq!(lease, json!({ "providerLeaseId": id, "metadata": metadata }));
    let exec = |script: &str, stdin: String| {
        post(
            "/exec",
            json!({ "providerLeaseId": id, "command": "sh", "args": ["-c", script], "cwd": cwd, "stdin": stdin }),
        )
    };
    assert_eq!(exec("wc -c > size", "x".repeat(9 << 20)).ok()["exitCode"], 0);
    assert_eq!(
        post("/leases/release", json!({ "providerLeaseId": id, "reuseLease": true })).ok(),
        json!({ "ok": true })
    );
    assert_eq!(acquire(true), lease);
    let resume = || post("/leases/resume", json!({ "providerLeaseId": id, "keepAlive": true }));
    lease["metadata"]["resumedLease"] = true.into();
    assert_eq!(resume().ok(), lease);
    assert_eq!(exec("cat size", String::new()).ok()["stdout"], "9437184\n");
    for _ in 0..2 {
        assert_eq!(
            bridge.v1.call(&format!("DELETE /leases/{id}"), json!({})).ok(),
            json!({ "ok": true })
        );
    }
    resume().refused(409, "sandbox_state_lost");
    exec("true", String::new()).refused(409, "sandbox_state_lost");

    let once = acquire(false)["providerLeaseId"].clone();
    assert_eq!(once.as_str().unwrap().strip_prefix(&format!("pc-{UUID}-")).unwrap().len(), 8);
    post("/leases/release", json!({ "providerLeaseId": once, "reuseLease": false })).ok();
    assert_eq!(setup.sandbox_count(), 0);
}

fn a_0_1_probe_leaves_no_sandbox_and_errors_have_the_0_1_codes(setup: Setup) {
    let bridge = setup.start();
    assert_eq!(bridge.v1.get("/health").ok()["provider"], "cloudflare");
    let probe = bridge.v1.call("POST /probe", json!({ "requestedCwd": "/workspace/x" })).ok();
    assert!(probe["metadata"]["stdout"].as_str().unwrap().ends_with("/workspace/x\n"));
    assert_eq!(probe["summary"].as_str().unwrap().contains("nothing is isolated"), !setup.isolated);
    assert_eq!(setup.sandbox_count(), 0);
    for (route, body, named) in [
        ("POST /leases/acquire", json!({ "runId": "r" }), "environmentId"),
        ("POST /probe", json!({ "sleepAfter": "soon" }), "sleepAfter"),
        ("POST /exec", json!({ "providerLeaseId": "../a", "command": "true" }), "lease id"),
    ] {
        assert!(bridge.v1.call(route, body).refused(400, "invalid_request").contains(named));
    }
    bridge.v1.get("/nothing").refused(404, "not_found");
}
