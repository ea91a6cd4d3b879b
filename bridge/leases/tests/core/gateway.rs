//! What a sandbox's gateway is told, and what is heard from it.

use bridge_wire::egress::{Asked, Egress, parse_hosts};
use serde_json::{Value, json};

use crate::bench::Bench;

fn enforced(bench: &Bench) -> Egress {
    bench.rules.clone().expect("the gateway has been told nothing").egress
}

#[test]
fn a_gateway_has_its_rules_before_the_lease_is_granted() {
    let mut bench = Bench::with_gateways();
    let (_, lease) = bench.acquire(1, json!({ "spec": { "reach": [5432] } }));
    assert_eq!(lease["spec"]["network"], "private");
    assert_eq!(enforced(&bench), Egress::open().reaching(&[5432]));
}

#[test]
fn a_sandbox_with_no_network_is_allowed_nothing_even_if_its_bridge_gave_it_a_gateway() {
    let mut bench = Bench::with_gateways();
    bench.acquire(1, json!({ "spec": { "network": "none" } }));
    assert_eq!(enforced(&bench), Egress::default());
}

#[test]
fn an_open_lease_can_be_closed_to_all_but_a_list() {
    let mut bench = Bench::with_gateways();
    bench.acquire(1, json!({}));
    let change = json!({ "allow": ["example.com"], "close": true });
    assert_eq!(bench.on_lease("POST", "/network", change).0, 200);
    let egress = enforced(&bench);
    assert_eq!((Ok(egress.allowed_hosts), egress.is_open), (parse_hosts("example.com"), false));
}

#[test]
fn what_a_gateway_has_counted_is_added_once() {
    let mut bench = Bench::with_gateways();
    bench.acquire(1, json!({}));
    bench.asked.push(Asked { host: "example.com".into(), port: 443, allowed: 2, blocked: 0 });
    for _ in 0..2 {
        assert_eq!(bench.on_lease("GET", "/network", Value::Null).1["asked"][0]["allowed"], 2);
    }
}

#[test]
fn a_sandbox_with_no_network_is_refused_a_port() {
    let spec = json!({ "spec": { "network": "none", "reach": [5432] } });
    assert_eq!(Bench::with_gateways().acquire(1, spec).0, 400);
}
