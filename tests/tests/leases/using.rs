//! Resuming, renewing, keeping and looking at a lease, as a client that names no holder does.

use end_to_end::raw::{Client, each, number, pick, terms, wait_until};
use serde_json::json;

on_both_bridges![
    emptying_the_workspace_does_not_lose_a_lease,
    show_lists_running_commands_which_keep_ends_only_on_request,
    the_list_is_paged_by_id_shows_ended_leases_on_request_and_is_no_activity,
];

fn emptying_the_workspace_does_not_lose_a_lease(bridge: &Client) {
    let lease = bridge.acquire(json!({}));
    bridge.sh(&lease, "touch file; find . -mindepth 1 -delete");
    assert_eq!(bridge.resume(&lease, "", false).ok()["state"], "running");
}

fn show_lists_running_commands_which_keep_ends_only_on_request(bridge: &Client) {
    let lease = bridge.acquire(json!({}));
    let id = bridge.leave(&lease, "");
    bridge.keep(&lease, "", false).ok();
    assert_eq!(
        pick(&bridge.show(&lease)["commands"], "0/id 0/program 0/exit 1"),
        json!([id, "sh", null, null])
    );
    bridge.keep(&lease, "", true).ok();
    assert_eq!(bridge.show(&lease)["commands"], json!([]));
}

fn the_list_is_paged_by_id_shows_ended_leases_on_request_and_is_no_activity(bridge: &Client) {
    let [_, b, c, _] =
        ["z-a", "z-b", "z-c", "z-d"].map(|id| bridge.put(&json!(id), &terms(json!({}))).ok());
    bridge.destroy(&b, "").ok();
    let page = |query: &str| bridge.get(&format!("/leases?{query}")).ok();
    let ids = |query| json!([each(&page(query)["leases"], "id"), page(query)["next"]]);
    assert_eq!(ids("limit=2"), json!([["z-a", "z-c"], "z-c"]));
    assert_eq!(ids("limit=2&after=z-c"), json!([["z-d"], null]));
    assert_eq!(ids("after=z-a&ended=true"), json!([["z-b", "z-c", "z-d"], null]));

    let last_active = || number(&page("after=z-b")["leases"][0]["lastActiveAt"]);
    wait_until(number(&c["now"]) + 2);
    bridge.show(&c);
    assert_eq!(last_active(), c["lastActiveAt"]);
    bridge.sh(&c, "true");
    assert!(last_active() > number(&c["lastActiveAt"]));
}
