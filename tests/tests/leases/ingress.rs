//! The one port of a lease that a secret header opens, at the bridge's own origin.

use std::io::{Read, Write};
use std::net::TcpStream;

use end_to_end::raw::{Client, terms, text, unique};
use end_to_end::{Kind, PATIENCE, TOKEN, eventually};
use serde_json::{Value, json};

use crate::bridges;
use crate::previews::SERVER;

on_both_bridges![
    kind: a_secret_opens_one_port_of_one_lease_across_a_restart_until_that_ends,
    no_secret_wakes_a_sleeper,
];

/// The status, and the whole reply in lower case.
fn enter(bridge: &Client, secret: &str, path: &str) -> (u16, String) {
    let address = bridge.url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!(
        "GET {path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\
         cf-access-client-secret: hidden\r\nEvermore-Ingress-Secret: {secret}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.to_lowercase())
}

/// Gives the header's value.
fn open(bridge: &Client, lease: &Value, port: u64, key: &str) -> String {
    bridge.on(lease, "POST /ingress", json!({ "port": port, "key": key })).ok();
    format!("{}:{port}:{key}", text(&lease["id"]))
}

fn a_secret_opens_one_port_of_one_lease_across_a_restart_until_that_ends(kind: Kind) {
    let Some((mut server, bridge)) = bridges::start(kind, &[]) else { return };
    let lease = bridge.acquire(json!({}));
    let other = bridge.acquire(json!({}));
    let key = unique();
    let own_port = json!({ "port": 8420, "key": key });
    bridge.on(&lease, "POST /ingress", own_port).refused(400, "invalid_request");
    let earlier = open(&bridge, &lease, 9, &key);
    assert_eq!(enter(&bridge, &earlier, "/").0, 502);

    let serve = format!("setsid python3 -c '{SERVER}' >/dev/null 2>&1 &");
    let port = bridge.sh(&lease, &format!("{serve} until cat port; do sleep 0.05; done"));
    let port = port.trim().parse().unwrap();
    let secret = open(&bridge, &lease, port, &key);
    assert!(!bridge.show(&lease).to_string().contains(&key));
    server.restart();
    // Even the path of one of the bridge's own routes leads into the sandbox.
    let path = format!("{}/health", bridge.prefix);
    eventually("the server answers", || enter(&bridge, &secret, &path).0 == 201);
    let (_, reply) = enter(&bridge, &secret, &path);
    assert!(reply.contains(&format!("get {path} ")), "{reply}");
    assert!(!reply.contains(&key) && !reply.contains("hidden"), "{reply}");

    let id = text(&lease["id"]);
    for wrong in [
        earlier,
        format!("{id}:{port}:{}", unique()),
        format!("{id}:8420:{key}"),
        format!("{}:{port}:{key}", text(&other["id"])),
        format!("no-such-lease:{port}:{key}"),
    ] {
        assert_eq!(enter(&bridge, &wrong, &path).0, 403, "{wrong}");
    }
    for senseless in ["", TOKEN, &format!("{id}:{port}")] {
        assert_eq!(enter(&bridge, senseless, &path).0, 401, "{senseless}");
    }

    bridge.destroy(&lease, "").ok();
    assert_eq!(enter(&bridge, &secret, "/").0, 403);
    bridge.put(&lease["id"], &terms(json!({}))).ok();
    assert_eq!(enter(&bridge, &secret, "/").0, 403, "it has outlived its lease");
}

fn no_secret_wakes_a_sleeper(kind: Kind) {
    let Some((_server, bridge)) = bridges::start(kind, &[]) else { return };
    let lease = bridge.acquire(json!({}));
    let secret = open(&bridge, &lease, 43127, &unique());
    bridge.sleep(&lease).ok();
    let strangers = format!("{}:43127:{}", text(&lease["id"]), unique());
    assert_eq!(enter(&bridge, &strangers, "/").0, 403);
    assert_eq!(enter(&bridge, &secret, "/").0, 503);
    assert!(bridge.is_asleep(&lease));

    bridge.sh(&lease, "true");
    assert_eq!(enter(&bridge, &secret, "/").0, 502);
}
