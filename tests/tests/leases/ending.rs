//! Destroying a lease, and what comes too late for it.

use end_to_end::raw::{Client, HOUR, pick, terms, unique};
use serde_json::{Value, json};

on_both_bridges![
    a_destroyed_lease_stays_destroyed_and_its_late_calls_miss_its_successor,
    a_destroy_that_overtakes_its_acquire_lets_nothing_start,
    an_id_that_was_never_acquired_is_lost,
    a_conditional_destroy_spares_a_lease_that_is_held_reusable_busy_or_lately_active,
    a_lease_whose_sandbox_never_started_has_failed_and_may_be_acquired_again,
];

fn a_destroyed_lease_stays_destroyed_and_its_late_calls_miss_its_successor(bridge: &Client) {
    let old = bridge.acquire(json!({ "reusable": true }));
    let late_calls = || {
        let proof = pick(&bridge.destroy(&old, "").ok(), "id generation deferred");
        assert_eq!(proof, json!([old["id"], old["generation"], null]));
        let again = terms(json!({ "reusable": true, "generation": old["generation"] }));
        bridge.put(&old["id"], &again).refused(410, "lease_lost");
        bridge.resume(&old, "", true).refused(410, "lease_lost");
        bridge.renew(&old, "").refused(410, "lease_lost");
        bridge.keep(&old, "", true).refused(410, "lease_lost");
        bridge.try_command(&old).refused(410, "lease_lost");
    };
    late_calls();
    let shown = bridge.show(&old);
    assert_eq!(pick(&shown, "state endReason deadline"), json!(["ended", "destroyed", null]));
    let successor = bridge.join(&old, json!({}));
    let command = bridge.leave(&successor, "");
    late_calls();
    bridge.finish(&successor, &command);
}

fn a_destroy_that_overtakes_its_acquire_lets_nothing_start(bridge: &Client) {
    let lease = json!({ "id": unique(), "generation": unique() });
    bridge.destroy(&lease, "").ok();
    let late = terms(json!({ "generation": lease["generation"] }));
    bridge.put(&lease["id"], &late).refused(410, "lease_lost");
    assert_eq!(bridge.live_leases(), 0);
}

fn an_id_that_was_never_acquired_is_lost(bridge: &Client) {
    bridge.get("/leases/never").refused(410, "lease_lost");
    let lease = json!({ "id": "never", "generation": unique() });
    bridge.try_command(&lease).refused(410, "lease_lost");
}

fn a_conditional_destroy_spares_a_lease_that_is_held_reusable_busy_or_lately_active(
    bridge: &Client,
) {
    let [held, reusable, plain] = [json!({ "held": true }), json!({ "reusable": true }), json!({})]
        .map(|changes| bridge.acquire(changes));
    let command = bridge.leave(&plain, "");
    for lease in [&held, &reusable, &plain] {
        bridge.destroy(lease, "?ifIdleMs=0").refused(409, "lease_busy");
    }
    bridge.finish(&plain, &command);
    bridge.destroy(&plain, &format!("?ifIdleMs={HOUR}")).refused(409, "lease_busy");
    bridge.destroy(&plain, "?ifIdleMs=0").ok();
    assert_eq!(bridge.live_leases(), 2);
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
