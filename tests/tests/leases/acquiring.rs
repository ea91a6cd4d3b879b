//! How a lease begins, is joined or is replaced.

use end_to_end::Kind;
use end_to_end::raw::{Client, HOUR, each, now, pick, terms, text, unique};
use serde_json::{Value, json};

use crate::bridges::{self, at_once};

on_both_bridges![
    health_gives_the_usual_limits_and_counts_live_leases,
    a_new_lease_has_the_proposed_generation_a_workspace_and_a_clipped_owner,
    repeats_of_an_acquire_get_one_sandbox,
    a_reusable_lease_is_joined_on_the_joiners_terms,
    a_late_repeat_of_an_acquire_undoes_no_terms_and_revives_nothing,
    clients_that_race_for_a_reusable_id_share_one_lease,
    a_lease_is_shared_only_if_both_sides_are_reusable,
    a_reusable_lease_of_another_size_is_replaced,
];
on_both_bridges![kind: a_crowd_gets_no_more_leases_than_the_limit_and_an_end_frees_a_slot];

fn health_gives_the_usual_limits_and_counts_live_leases(bridge: &Client) {
    bridge.acquire(json!({}));
    let limits = json!({
        "maxLeases": 50, "maxIdleMs": 24 * HOUR, "holdMs": HOUR / 4, "maxSleepers": 500,
        "maxSleepMs": 14 * 24 * HOUR,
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
    let (id, asked) = (json!(unique()), terms(json!({})));
    let mut leases = at_once(4, |_| bridge.put(&id, &asked).ok());
    bridge.sh(&leases[0], "echo kept > file");
    leases.push(bridge.put(&id, &asked).ok());
    for lease in &leases {
        assert_eq!(bridge.sh(lease, "cat file"), "kept\n");
    }
    assert_eq!(bridge.live_leases(), 1);
}

fn a_reusable_lease_is_joined_on_the_joiners_terms(bridge: &Client) {
    let first = bridge.acquire(json!({ "reusable": true, "owner": { "runId": "a" } }));
    bridge.sh(&first, "echo kept > file");
    let end = now() + HOUR;
    let changes =
        json!({ "owner": { "runId": "b" }, "held": true, "keepAlive": true, "expiresAt": end });
    let second = bridge.join(&first, changes);
    assert_eq!(
        pick(&second, "generation holder owner/runId keepAlive expiresAt"),
        json!([first["generation"], 1, "b", true, end])
    );
    assert!(second["heldUntil"].is_u64());
    assert_eq!(bridge.sh(&second, "cat file"), "kept\n");
}

fn a_late_repeat_of_an_acquire_undoes_no_terms_and_revives_nothing(bridge: &Client) {
    let id = json!(unique());
    let asked = ["a", "b"]
        .map(|run| terms(json!({ "reusable": true, "held": true, "owner": { "runId": run } })));
    let [lease, _] = asked.each_ref().map(|asked| bridge.put(&id, asked).ok());
    bridge.keep(&lease, "", false).ok();
    let end = now() + HOUR;
    bridge.join(&lease, json!({ "owner": { "runId": "c" }, "expiresAt": end }));
    for late in &asked {
        let lease = bridge.put(&id, late).ok();
        assert_eq!(
            pick(&lease, "holders/0/id holders/1 owner/runId heldUntil expiresAt"),
            json!([2, null, "c", null, end])
        );
    }
    bridge.destroy(&lease, "").ok();
    for late in &asked {
        bridge.put(&id, late).refused(410, "lease_lost");
    }
}

fn clients_that_race_for_a_reusable_id_share_one_lease(bridge: &Client) {
    let named = json!({ "id": unique() });
    let generations = at_once(3, |_| bridge.join(&named, json!({}))["generation"].take());
    assert!(generations.iter().all(|it| *it == generations[0]), "{generations:?}");
}

fn a_lease_is_shared_only_if_both_sides_are_reusable(bridge: &Client) {
    for (first, second) in [(false, false), (false, true), (true, false)] {
        let lease = bridge.acquire(json!({ "reusable": first }));
        let other = terms(json!({ "reusable": second }));
        bridge.put(&lease["id"], &other).refused(400, "invalid_request");
        assert_eq!(bridge.show(&lease)["state"], "running");
    }
}

fn a_reusable_lease_of_another_size_is_replaced(bridge: &Client) {
    let small = bridge.acquire(json!({ "reusable": true, "spec": { "instanceType": "lite" } }));
    bridge.sh(&small, "touch file");
    let large = bridge.join(&small, json!({ "spec": { "instanceType": "standard-4" } }));
    assert_ne!(large["generation"], small["generation"]);
    assert_eq!(bridge.sh(&large, "ls"), "");
    bridge.try_command(&small).refused(410, "lease_lost");
}

fn a_crowd_gets_no_more_leases_than_the_limit_and_an_end_frees_a_slot(kind: Kind) {
    let Some((_process, bridge)) = bridges::start(kind, &[("MAX_LEASES", "2")]) else { return };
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
