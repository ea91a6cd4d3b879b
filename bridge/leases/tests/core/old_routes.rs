//! The leases of a client of the 0.1 bridge.

use bridge_leases::routes::Route;
use bridge_wire::ids::hex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bench::Bench;
use crate::replies::{idle_ms, ok, refused};

/// What the 0.1 plugin sends, with `changes` laid over it.
fn body(changes: Value) -> Value {
    let mut body = json!({
        "environmentId": "e", "runId": "r", "issueId": null, "reuseLease": false,
        "requestedCwd": "/workspace/old", "keepAlive": false, "sleepAfter": "10m",
        "normalizeId": true, "sessionStrategy": "named", "sessionId": "evermore",
    });
    body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    body
}

fn post(bench: &mut Bench, path: &str, changes: Value) -> (u16, Value) {
    bench.ask(&format!("POST /v1{path}"), body(changes))
}

#[test]
fn a_name_that_an_id_cannot_hold_gets_the_plugins_hash() {
    let bench = Bench::new(json!({}));
    let id_for = |name: &str, normalize: bool| {
        let asked =
            body(json!({ "environmentId": name, "normalizeId": normalize, "reuseLease": true }));
        match bench.route("POST /v1/leases/acquire", &asked) {
            Route::Lease { id, .. } => id.to_string(),
            other => panic!("{other:?}"),
        }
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

#[test]
fn release_and_delete_destroy_can_be_repeated_and_nothing_revives_the_sandbox() {
    let named = json!({ "providerLeaseId": "a" });
    for line in ["DELETE /v1/leases/a", "POST /v1/leases/release"] {
        let mut bench = Bench::new(json!({}));
        let release = |bench: &mut Bench| ok(bench.ask(line, body(named.clone())));
        assert_eq!(release(&mut bench), json!({ "ok": true }), "of an id that was never seen");
        ok(post(&mut bench, "/leases/acquire", json!({})));
        for _ in 0..2 {
            assert_eq!(release(&mut bench), json!({ "ok": true }));
        }
        for path in ["/exec", "/leases/resume"] {
            let reply = post(&mut bench, path, named.clone());
            assert_eq!(reply.0, 409);
            refused(reply, "sandbox_state_lost");
        }
        assert!(bench.sandbox.is_none() && !bench.has_slot);
    }
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let mut bench = Bench::new(json!({}));
    for (path, changes, named) in [
        ("/leases/acquire", json!({ "environmentId": null }), "environmentId"),
        ("/leases/acquire", json!({ "sleepAfter": "soon" }), "sleepAfter"),
        ("/probe", json!({ "sessionStrategy": "other" }), "sessionStrategy"),
        ("/leases/resume", json!({}), "providerLeaseId"),
        ("/exec", json!({ "command": "true" }), "providerLeaseId"),
        ("/exec", json!({ "providerLeaseId": "../x", "command": "true" }), "lease id"),
    ] {
        let message = refused(post(&mut bench, path, changes), "invalid_request");
        assert!(message.contains(named), "{message}");
    }
    assert_eq!(bench.stored, None);
}

#[test]
fn sleep_after_takes_the_spellings_of_either_bridge() {
    let mut bench = Bench::new(json!({}));
    for (spelling, ms) in [
        ("90000ms", 90_000),
        ("90", 90_000),
        ("90s", 90_000),
        (" 5 M ", 300_000),
        ("2H", 7_200_000),
        ("1d", 86_400_000),
    ] {
        ok(post(
            &mut bench,
            "/leases/acquire",
            json!({ "sleepAfter": spelling, "reuseLease": true }),
        ));
        assert_eq!(idle_ms(&bench.show()), ms, "{spelling}");
    }
    for nonsense in ["0", "0s", "-5m", "m"] {
        let reply = post(&mut bench, "/leases/acquire", json!({ "sleepAfter": nonsense }));
        assert!(refused(reply, "invalid_request").contains("sleepAfter"), "{nonsense}");
    }
    let unused = json!({ "sleepAfter": "never", "keepAlive": true, "reuseLease": true });
    ok(post(&mut bench, "/leases/acquire", unused));
}

#[test]
fn a_resume_creates_its_workspace_and_adopts_it() {
    let mut bench = Bench::new(json!({}));
    ok(post(&mut bench, "/leases/acquire", json!({})));
    bench.calls.clear();
    let changes = json!({ "providerLeaseId": "a", "requestedCwd": "/workspace/new" });
    let resumed = ok(post(&mut bench, "/leases/resume", changes));
    assert!(bench.calls.contains(&"/directories".into()));
    assert_eq!(resumed["metadata"]["remoteCwd"], "/workspace/new");
    assert_eq!(bench.show()["remoteCwd"], "/workspace/new");
}
