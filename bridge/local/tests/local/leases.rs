//! The lease routes, and what they refuse.

use bridge_local::now_ms;
use serde_json::json;

use crate::client::{Client, is_sleeping};
use crate::fixture::{Setup, generation, wish};

crate::harness::tests![
    only_a_known_token_gets_in_and_an_empty_one_refuses_everyone,
    bad_input_gets_a_typed_error_and_the_next_call_works,
    an_acquire_can_be_repeated_and_a_destroyed_lease_stays_destroyed,
    a_reusable_lease_is_joined_kept_and_replaced_once_lost,
    a_destroy_leaves_no_process_or_file_and_follows_no_link,
    leases_are_limited_listed_and_collected_only_when_idle,
    a_lease_ends_at_its_deadline_but_not_idly_under_a_command,
];

fn only_a_known_token_gets_in_and_an_empty_one_refuses_everyone(setup: Setup) {
    let health = |client: &Client, token: &str| {
        let reply =
            Client { headers: format!("authorization: Bearer {token}\r\n"), ..client.clone() }
                .get("/health");
        assert!(reply.head.contains("evermore-bridge: 2"));
        reply
    };
    let bridge = setup.start();
    for client in [&bridge.v1, &bridge.v2] {
        health(client, "the-next-token").ok();
        health(client, "the-bridge").refused(401, "unauthorized");
    }
    drop(bridge);
    let bridge = Setup { token: String::new(), ..setup }.start();
    for token in ["", "the-next-token"] {
        health(&bridge.v2, token).refused(401, "unauthorized");
    }
}

fn bad_input_gets_a_typed_error_and_the_next_call_works(setup: Setup) {
    let bridge = setup.start();
    let lease = bridge.lease("a", json!({}));
    let deep = format!("{{\"x\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for (client, route) in
        [(&bridge.v2, "PUT /leases/b"), (&lease, "PUT /commands/c"), (&bridge.v1, "POST /probe")]
    {
        for body in [b"".as_slice(), b"<html>", b"[]", b"{\"x\":\"\xff\"}", deep.as_bytes()] {
            client.send(route, body).refused(400, "invalid_request");
        }
        client.send(route, &vec![b' '; (8 << 20) + 1]).refused(413, "too_large");
    }
    for id in ["..", "../x", "..%2Fx", "a/short/renew"] {
        let method = if id.ends_with("renew") { "POST" } else { "PUT" };
        bridge
            .v2
            .call(&format!("{method} /leases/{id}"), wish(1, json!({})))
            .refused(400, "invalid_request");
    }
    for more in [json!({ "cwd": "/a/../b" }), json!({ "cwd": "a" }), json!({ "expiresAt": 1 })] {
        bridge.acquire("b", 1, more).refused(400, "invalid_request");
    }
    lease.get("/commands/../status").refused(400, "invalid_request");
    lease.get("/status").refused(404, "not_found");
    bridge.v2.get("/leases?limit=many").refused(400, "invalid_request");
    assert_eq!((&*lease.sh("echo fine"), setup.sandbox_count()), ("fine\n", 1));
}

fn an_acquire_can_be_repeated_and_a_destroyed_lease_stays_destroyed(setup: Setup) {
    let bridge = setup.start();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| bridge.acquire("a", 1, json!({})).ok())))
    });
    assert_eq!(setup.sandbox_count(), 1);
    bridge.acquire("a", 2, json!({})).refused(400, "invalid_request");
    bridge.destroy("a", 1);
    bridge.acquire("a", 2, json!({})).ok();
    bridge.destroy("a", 1);
    bridge.destroy("b", 1);
    for id in ["a", "b"] {
        bridge.acquire(id, 1, json!({})).refused(410, "lease_lost");
        bridge.at(id, 1).start("c", "true", json!({})).refused(410, "lease_lost");
    }
    assert_eq!((&*bridge.at("a", 2).sh("echo fine"), setup.sandbox_count()), ("fine\n", 1));
}

fn a_reusable_lease_is_joined_kept_and_replaced_once_lost(setup: Setup) {
    let (bridge, reusable) = (setup.start(), json!({ "reusable": true, "held": true }));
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
    let (bridge, outside) = (setup.start(), setup.home.join("outside"));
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

fn leases_are_limited_listed_and_collected_only_when_idle(mut setup: Setup) {
    setup.limits.max_leases = 3;
    let bridge = setup.start();
    let leases = ["a", "b", "c"].map(|id| bridge.lease(id, json!({ "held": id == "a" })));
    bridge.acquire("d", 1, json!({})).refused(409, "lease_limit");
    leases[1].start("long", "echo ready; sleep 600", json!({ "label": "work" })).until("ready");
    assert_eq!(bridge.v2.get("/leases/b").ok()["commands"][0]["label"], "work");
    for (lease, idle_ms) in leases.iter().zip([0, 0, 300_000]) {
        lease.call(&format!("DELETE ?ifIdleMs={idle_ms}"), json!({})).refused(409, "lease_busy");
    }
    leases[2].call("DELETE ?ifIdleMs=0", json!({})).ok();
    let page = |query: &str| {
        let page = bridge.v2.get(&format!("/leases?{query}")).ok();
        let ids: String =
            page["leases"].as_array().unwrap().iter().filter_map(|it| it["id"].as_str()).collect();
        json!([ids, page["next"]])
    };
    assert_eq!(
        [page("limit=1"), page("after=a"), page("ended=true")],
        [json!(["a", "a"]), json!(["b", null]), json!(["abc", null])]
    );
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
