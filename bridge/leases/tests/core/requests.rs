//! Requests that make no sense.

use bridge_leases::routes::Route;
use bridge_wire::PREFIX;
use serde_json::{Value, json};

use crate::bench::{Bench, acquire};
use crate::replies::{ok, refused};

#[test]
fn a_bad_acquire_is_refused_by_name_and_leaves_no_lease() {
    let mut bench = Bench::new(json!({}));
    let mut without_held = acquire(1, json!({}));
    without_held.as_object_mut().unwrap().remove("held");
    for (body, named) in [
        (acquire(1, json!({ "generation": "ABC" })), "generation"),
        (without_held, "held"),
        (acquire(1, json!({ "keepAlive": "yes" })), "boolean"),
        (acquire(1, json!({ "sleepAfterMs": -1 })), "-1"),
        (acquire(1, json!({ "cwd": "relative" })), "absolute"),
        (acquire(1, json!({ "cwd": "/workspace/a/../b" })), ".."),
        (acquire(1, json!({ "expiresAt": 1 })), "expiresAt"),
    ] {
        let message = refused(bench.ask("PUT", body), "invalid_request");
        assert!(message.contains(named), "{message}");
    }
    assert_eq!(bench.stored, None);
    ok(bench.acquire(1, json!({ "aLaterField": [] })));
}

#[test]
fn an_acquire_with_a_bad_workspace_replaces_no_lease() {
    let mut bench = Bench::new(json!({}));
    ok(bench.acquire(1, json!({ "cwd": "/workspace/..a.." })));
    let other = json!({ "cwd": "/..", "spec": { "instanceType": "basic" } });
    refused(bench.acquire(2, other), "invalid_request");
    assert_eq!(bench.show()["state"], "running");
}

#[test]
fn a_limit_of_0_gives_one_lease() {
    let route = Bench::new(json!({})).route(&format!("GET {PREFIX}/leases?limit=0"), &Value::Null);
    assert!(matches!(route, Route::List(listing) if listing.limit == 1));
}

#[test]
fn unknown_routes_and_the_runners_own_are_not_found() {
    let mut bench = Bench::new(json!({}));
    bench.acquire(1, json!({}));
    refused(bench.ask(&format!("POST {PREFIX}/health"), Value::Null), "not_found");
    refused(bench.ask("GET /v1/nothing", Value::Null), "not_found");
    for (method, path) in [("GET", "/status"), ("POST", "/stop"), ("POST", "/exec")] {
        refused(bench.on_lease(method, path, Value::Null), "not_found");
    }
}
