//! What is particular to leases on this bridge. The rules for both are in `tests/tests/leases`.

use bridge_local::now_ms;
use serde_json::json;

use crate::client::{Client, is_sleeping};
use crate::fixture::{Setup, generation, wish};

crate::harness::tests![
    only_a_known_token_gets_in_and_an_empty_one_refuses_everyone,
    a_path_that_climbs_out_is_refused,
    a_0_1_probe_says_when_nothing_is_isolated,
    a_reusable_lease_is_joined_kept_and_replaced_once_lost,
    a_destroy_leaves_no_process_or_file_and_follows_no_link,
    a_lease_ends_at_its_deadline_but_not_idly_under_a_command,
];

fn only_a_known_token_gets_in_and_an_empty_one_refuses_everyone(setup: Setup) {
    let health = |client: &Client, token: &str| {
        let reply =
            Client { headers: format!("authorization: Bearer {token}\r\n"), ..client.clone() }
                .get("/health");
        assert!(reply.head.contains(&format!("evermore-bridge: {}", bridge_wire::PROTOCOL)));
        reply
    };
    let bridge = setup.start();
    for client in [&bridge.v1, &bridge.current] {
        health(client, "the-next-token").ok();
        health(client, "the-bridge").refused(401, "unauthorized");
    }
    drop(bridge);
    let bridge = Setup { token: String::new(), ..setup }.start();
    for token in ["", "the-next-token"] {
        health(&bridge.current, token).refused(401, "unauthorized");
    }
}

/// A Worker never sees such a path: it is resolved on the way there.
fn a_path_that_climbs_out_is_refused(setup: Setup) {
    let bridge = setup.start();
    for route in ["PUT /leases/..", "PUT /leases/../x"] {
        bridge.current.call(route, wish(1, json!({}))).refused(400, "invalid_request");
    }
    bridge.lease("a", json!({})).get("/commands/../status").refused(400, "invalid_request");
    assert_eq!(setup.sandbox_count(), 1);
}

fn a_0_1_probe_says_when_nothing_is_isolated(setup: Setup) {
    let bridge = setup.start();
    let probe = bridge.v1.call("POST /probe", json!({})).ok();
    assert_eq!(probe["summary"].as_str().unwrap().contains("nothing is isolated"), !setup.isolated);
    assert_eq!(setup.sandbox_count(), 0);
}

fn a_reusable_lease_is_joined_kept_and_replaced_once_lost(setup: Setup) {
    let bridge = setup.start();
    let reusable = json!({ "reusable": true, "held": true });
    let lease = bridge.lease("a", reusable.clone());
    let daemon = lease.leave_a_daemon();
    lease.sh("touch ~/file");
    assert!(lease.call("POST /keep", json!({ "stopCommands": true })).ok()["heldUntil"].is_null());
    assert!(!is_sleeping(&daemon));
    let joined = bridge.acquire("a", 2, reusable.clone()).ok();
    assert!(joined["generation"] == generation(1) && joined["heldUntil"].is_u64());
    lease.sh("test -e ~/file");
    // The runner is the parent of the nursery, which is the parent of the command's supervisor.
    let script = "up() { cut -d' ' -f4 /proc/$1/stat; }; kill $(up $(up $PPID))";
    drop(lease.send(
        "PUT /commands/last",
        json!({ "argv": ["sh", "-c", script], "timeoutMs": 60_000 }).to_string().as_bytes(),
    ));
    assert_eq!(bridge.end_reason("a"), "lost");
    lease.call("POST /resume", json!({ "held": true })).refused(410, "lease_lost");
    assert_eq!(bridge.acquire("a", 3, reusable).ok()["generation"], generation(3));
    bridge.at("a", 3).sh("test ! -e ~/file");
}

fn a_destroy_leaves_no_process_or_file_and_follows_no_link(setup: Setup) {
    let bridge = setup.start();
    let outside = setup.home.join("outside");
    std::fs::create_dir_all(outside.join("kept")).unwrap();
    let lease = bridge.lease("a", json!({}));
    let daemon = lease.leave_a_daemon();
    lease.sh(&format!(
        "ln -s '{}' link; mkdir -p a/b {}; touch a/b/c; chmod 0 a/b; chmod 500 a",
        outside.display(),
        "d/".repeat(1500),
    ));
    // A supervisor that can't act must not hold the end up.
    lease.start("stuck", "kill -STOP $PPID; echo stopped; sleep 600", json!({})).until("stopped");
    bridge.destroy("a", 1);
    assert!(!is_sleeping(&daemon) && setup.sandbox_count() == 0 && outside.join("kept").exists());
}

fn a_lease_ends_at_its_deadline_but_not_idly_under_a_command(mut setup: Setup) {
    setup.limits.hold_ms = 500;
    let bridge = setup.start();
    let busy = bridge.lease("busy", json!({ "reusable": true }));
    busy.start("quiet", "echo ready; read line", json!({ "stdinOpen": true })).until("ready");
    bridge.acquire("busy", 2, json!({ "reusable": true, "sleepAfterMs": 100 })).ok();
    // On a slow machine these may end before they have started, for the same reasons.
    bridge.acquire("held", 1, json!({ "held": true, "keepAlive": true }));
    bridge.acquire("timed", 1, json!({ "expiresAt": now_ms() + 3_000 }));
    assert_eq!([bridge.end_reason("held"), bridge.end_reason("timed")], ["abandoned", "expired"]);
    busy.send("PUT /commands/quiet/stdin?offset=0", b"\n").ok();
    assert_eq!((bridge.end_reason("busy"), setup.sandbox_count()), (json!("idle"), 0));
}
