//! A bridge starts one sandbox for a lease, and counts its slots.

use end_to_end::Kind;
use end_to_end::raw::{Client, HOUR, each, pick, terms, text, unique};
use serde_json::{Value, json};

use crate::bridges::{self, at_once};

on_both_bridges![
    health_gives_the_usual_limits_and_counts_live_leases,
    a_new_lease_has_the_proposed_generation_a_workspace_and_a_clipped_owner,
    repeats_of_an_acquire_get_one_sandbox,
    a_lease_whose_sandbox_never_started_has_failed_and_may_be_acquired_again,
];
on_both_bridges![kind: a_crowd_gets_no_more_leases_than_the_limit_and_an_end_frees_a_slot];

fn health_gives_the_usual_limits_and_counts_live_leases(bridge: &Client) {
    bridge.acquire(json!({}));
    let limits = json!({
        "maxLeases": 50, "maxIdleMs": 24 * HOUR, "holdMs": HOUR / 4, "maxSleepers": 500,
        "maxSleepMs": 14 * 24 * HOUR, "maxHistoryBytes": 2_u64 << 30,
    });
    assert_eq!(pick(&bridge.get("/health").ok(), "bridge/limits liveLeases"), json!([limits, 1]));
}

fn a_new_lease_has_the_proposed_generation_a_workspace_and_a_clipped_owner(bridge: &Client) {
    let owner = json!({ "runId": "😀".repeat(300), "client": "test" });
    let asked = terms(json!({ "owner": owner, "held": true }));
    let lease = bridge.put(&json!("Lease_1"), &asked).ok();
    assert_eq!(
        pick(&lease, "id generation state holder owner/runId owner/client"),
        json!(["Lease_1", asked["generation"], "running", 0, "😀".repeat(200), "test"])
    );
    assert!(lease["heldUntil"].is_u64() && lease["deadline"] == lease["heldUntil"], "{lease}");
    assert_eq!(bridge.sh(&lease, "pwd"), format!("{}\n", text(&lease["remoteCwd"])));
}

fn repeats_of_an_acquire_get_one_sandbox(bridge: &Client) {
    let id = json!(unique());
    let asked = terms(json!({}));
    let mut leases = at_once(4, |_| bridge.put(&id, &asked).ok());
    bridge.sh(&leases[0], "echo kept > file");
    leases.push(bridge.put(&id, &asked).ok());
    for lease in &leases {
        assert_eq!(bridge.sh(lease, "cat file"), "kept\n");
    }
    assert_eq!(bridge.live_leases(), 1);
}

fn a_crowd_gets_no_more_leases_than_the_limit_and_an_end_frees_a_slot(kind: Kind) {
    let variables = [("MAX_LEASES", "2"), ("LEASE_HOLD", "1h"), ("MAX_LIFETIME", "2h")];
    let Some((_process, bridge)) = bridges::start(kind, &variables) else { return };
    let limits = bridge.get("/health").ok()["bridge"]["limits"].take();
    assert_eq!(pick(&limits, "holdMs maxLifetimeMs"), json!([HOUR, 2 * HOUR]));
    let asks = [(); 6].map(|()| (json!(unique()), terms(json!({ "reusable": true }))));
    let replies = at_once(6, |index| bridge.put(&asks[index].0, &asks[index].1).json());
    let (leases, refusals): (Vec<_>, Vec<_>) = replies.iter().partition(|it| it["id"].is_string());
    assert_eq!(each(&json!(refusals), "error"), Value::from(["lease_limit"; 4]));
    assert_eq!(bridge.get("/leases?ended=true").ok()["leases"].as_array().unwrap().len(), 2);

    bridge.join(leases[0], json!({}));
    bridge.join(leases[0], json!({ "spec": { "instanceType": "standard-3" } }));
    bridge.destroy(leases[1], "").ok();
    let (id, asked) = &asks[replies.iter().position(|it| it["id"].is_null()).unwrap()];
    bridge.put(id, asked).ok();
    let message = bridge.put(&leases[1]["id"], &terms(json!({}))).refused(409, "lease_limit");
    assert!(message.contains('2'), "{message}");
    assert_eq!(bridge.show(leases[1])["endReason"], "destroyed");
}

fn a_lease_whose_sandbox_never_started_has_failed_and_may_be_acquired_again(bridge: &Client) {
    let lease = json!({ "id": unique(), "generation": unique() });
    let at = |cwd: Value| terms(json!({ "generation": lease["generation"], "cwd": cwd }));
    let too_long = json!(format!("/workspace/{}", "x".repeat(300)));
    bridge.put(&lease["id"], &at(too_long)).refused(400, "invalid_cwd");
    assert_eq!(bridge.ended(&lease)["endReason"], "failed");
    let again = bridge.put(&lease["id"], &at(json!("/workspace/short"))).ok();
    assert_eq!(pick(&again, "generation state"), json!([lease["generation"], "running"]));
}
