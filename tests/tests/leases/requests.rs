//! Tokens, and requests that make no sense.

use end_to_end::TOKEN;
use end_to_end::raw::{Client, terms, unique};
use serde_json::json;

use crate::bridges::NEXT_TOKEN;

on_both_bridges![
    either_token_is_let_in_and_nothing_else_on_any_path,
    a_body_that_is_no_json_object_is_refused_on_every_route,
    a_bad_id_or_query_is_refused,
    a_plugin_of_another_protocol_is_told_what_to_upgrade_and_changes_nothing,
];

fn either_token_is_let_in_and_nothing_else_on_any_path(bridge: &Client) {
    for client in [bridge.clone(), bridge.v1(), Client { prefix: "", ..bridge.clone() }] {
        let with = |token: Option<&str>| Client { token: token.map(Into::into), ..client.clone() };
        for token in [TOKEN, NEXT_TOKEN] {
            let status = if client.prefix.is_empty() { 404 } else { 200 };
            assert_eq!(with(Some(token)).get("/health").status, status);
        }
        let longer = format!("{TOKEN}0");
        let upper = TOKEN.to_uppercase();
        let wrong = ["", "wrong", &TOKEN[..TOKEN.len() - 1], &longer, &upper].map(Some);
        for token in wrong.into_iter().chain([None]) {
            for path in ["/health", "/leases", "/"] {
                with(token).get(path).refused(401, "unauthorized");
            }
        }
    }
}

fn a_body_that_is_no_json_object_is_refused_on_every_route(bridge: &Client) {
    let lease = bridge.acquire(json!({}));
    let v1 = bridge.v1();
    let under = |route| (bridge, Client::under(&lease, route));
    let deep = format!("{{\"x\":{}", "[".repeat(200_000));
    for (client, route) in [
        (bridge, "PUT /leases/a".into()),
        under("POST /resume"),
        under("POST /keep"),
        under("PUT /commands/c"),
        (&v1, "POST /probe".into()),
        (&v1, "POST /exec".into()),
    ] {
        for body in [b"".as_slice(), b"<html>", b"[]", b"{\"x\":\"\xff\"}", deep.as_bytes()] {
            client.send(&route, body).refused(400, "invalid_request");
        }
    }
    assert_eq!((&*bridge.sh(&lease, "echo alive"), bridge.live_leases()), ("alive\n", 1));
}

fn a_bad_id_or_query_is_refused(bridge: &Client) {
    for id in ["..%2Fx", "a%20b", "-a", "é", &"a".repeat(64)] {
        let message = bridge.put(&json!(id), &terms(json!({}))).refused(400, "invalid_request");
        assert!(message.contains("lease id"), "{message}");
    }
    let lease = bridge.acquire(json!({}));
    let unnamed = json!({ "id": lease["id"], "generation": "current" });
    bridge.try_command(&unnamed).refused(400, "invalid_request");
    for name in ["ifIdleMs", "holder"] {
        let refusal = bridge.destroy(&lease, &format!("?{name}=soon"));
        assert!(refusal.refused(400, "invalid_request").contains(name));
    }
    for query in ["limit=many", "limit=-1", "ended=maybe", "after=..%2F"] {
        bridge.get(&format!("/leases?{query}")).refused(400, "invalid_request");
    }
    assert_eq!(bridge.sh(&lease, "echo alive"), "alive\n");
}

fn a_plugin_of_another_protocol_is_told_what_to_upgrade_and_changes_nothing(bridge: &Client) {
    let lease = bridge.acquire(json!({}));
    for (prefix, step) in [
        ("/api/evermore-sandbox/v2", "upgrade the plugin"),
        ("/api/evermore-sandbox/v4", "upgrade the bridge"),
    ] {
        let other = Client { prefix, ..bridge.clone() };
        other.put(&json!(unique()), &terms(json!({}))).refused(400, "protocol_mismatch");
        let refusal = other.destroy(&lease, "").json();
        assert!(refusal["hint"].to_string().contains(step), "{refusal}");
    }
    assert_eq!(bridge.show(&lease)["state"], "running");
    assert_eq!(bridge.live_leases(), 1);
}
