//! Input that the two bridges once answered differently.

use end_to_end::raw::{Client, number, pick, terms, text, unique};
use serde_json::json;

use crate::old_routes::{acquire, post};

on_both_bridges![
    an_unset_size_is_standard_1,
    a_workspace_with_dot_dot_is_refused_before_anything_is_recorded,
    no_idle_time_at_all_is_accepted_with_keep_alive_only,
    a_limit_of_0_gives_one_lease,
    the_0_1_sleep_after_takes_the_spellings_of_either_bridge,
    a_0_1_resume_creates_its_workspace_and_adopts_it,
];

fn an_unset_size_is_standard_1(bridge: &Client) {
    let lease = bridge.acquire(json!({ "reusable": true }));
    bridge.sh(&lease, "echo kept > file");
    for size in [json!("standard-1"), json!(null)] {
        let joined = bridge.join(&lease, json!({ "spec": { "instanceType": size } }));
        assert_eq!(joined["generation"], lease["generation"]);
    }
    assert_eq!(bridge.sh(&lease, "cat file"), "kept\n");
}

fn a_workspace_with_dot_dot_is_refused_before_anything_is_recorded(bridge: &Client) {
    let id = unique();
    let refusal = bridge.put(&json!(id), &terms(json!({ "cwd": "/workspace/a/../b" })));
    assert!(refusal.refused(400, "invalid_request").contains(".."));
    bridge.get(&format!("/leases/{id}")).refused(410, "lease_lost");

    let lease = bridge.acquire(json!({ "reusable": true, "cwd": "/workspace/..a.." }));
    let other =
        terms(json!({ "reusable": true, "cwd": "/..", "spec": { "instanceType": "basic" } }));
    bridge.put(&lease["id"], &other).refused(400, "invalid_request");
    assert_eq!(bridge.show(&lease)["state"], "running");
}

fn no_idle_time_at_all_is_accepted_with_keep_alive_only(bridge: &Client) {
    let refusal = bridge.put(&json!(unique()), &terms(json!({ "sleepAfterMs": 0 })));
    assert!(refusal.refused(400, "invalid_request").contains("sleepAfterMs"));
    let lease = bridge.acquire(json!({ "sleepAfterMs": 0, "keepAlive": true }));
    let idle_ms = number(&lease["deadline"]) - number(&lease["lastActiveAt"]);
    assert_eq!(idle_ms, lease["bridge"]["limits"]["maxIdleMs"]);
}

fn a_limit_of_0_gives_one_lease(bridge: &Client) {
    for id in ["a", "b"] {
        bridge.put(&json!(id), &terms(json!({}))).ok();
    }
    let page = bridge.get("/leases?limit=0").ok();
    assert_eq!(pick(&page, "leases/0/id leases/1 next"), json!(["a", null, "a"]));
}

fn the_0_1_sleep_after_takes_the_spellings_of_either_bridge(bridge: &Client) {
    for (spelling, ms) in [
        ("90000ms", 90_000),
        ("90", 90_000),
        ("90s", 90_000),
        (" 5 M ", 300_000),
        ("2H", 7_200_000),
        ("1d", 86_400_000),
    ] {
        let id = acquire(bridge, json!({ "sleepAfter": spelling, "reuseLease": true }));
        let lease = bridge.show(&json!({ "id": id }));
        assert_eq!(number(&lease["deadline"]) - number(&lease["lastActiveAt"]), ms, "{spelling}");
    }
    for nonsense in ["0", "0s", "-5m", "m"] {
        let refusal = post(bridge, "/leases/acquire", json!({ "sleepAfter": nonsense }));
        assert!(refusal.refused(400, "invalid_request").contains("sleepAfter"), "{nonsense}");
    }
    acquire(bridge, json!({ "sleepAfter": "never", "keepAlive": true }));
}

fn a_0_1_resume_creates_its_workspace_and_adopts_it(bridge: &Client) {
    let id = acquire(bridge, json!({}));
    let changes = json!({ "providerLeaseId": id, "requestedCwd": "/workspace/new" });
    let resumed = post(bridge, "/leases/resume", changes).ok();
    let cwd = text(&resumed["metadata"]["remoteCwd"]);
    assert!(cwd.ends_with("/workspace/new"), "{cwd}");
    assert_eq!(bridge.sh(&bridge.show(&json!({ "id": id })), "pwd"), format!("{cwd}\n"));
}
