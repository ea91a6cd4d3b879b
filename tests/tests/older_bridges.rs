//! The 0.1 bridge and Cloudflare's stock bridge, through the real component.

#[path = "older_bridges/commands.rs"]
mod commands;
#[path = "older_bridges/inherited.rs"]
mod inherited;
#[path = "older_bridges/leases.rs"]
mod leases;
#[path = "older_bridges/stand_ins.rs"]
mod stand_ins;
#[path = "older_bridges/streams.rs"]
mod streams;

use end_to_end::{Bridge, Cli, Kind, TOKEN};
use host_harness::{Command, Environment, Lease, LeaseRequest, Status};
use serde_json::{Value, json};

/// Each of the two that this machine can run, started when it is wanted.
fn both(variables: &[(&str, &str)]) -> impl Iterator<Item = Bridge> {
    [Kind::V1, Kind::Stock].into_iter().filter_map(|kind| Bridge::start(kind, variables))
}

async fn acquire(bridge: &Bridge, changes: Value) -> (Environment, Lease) {
    let environment = bridge.environment(changes);
    let lease = environment.acquire(&LeaseRequest::for_run("run")).await.unwrap().lease;
    (environment, lease)
}

async fn sh(environment: &Environment, lease: &Lease, script: &str) -> String {
    let output = environment.output(lease, &Command::shell(script), b"").await.unwrap();
    assert_eq!(output.status, Status::Exited(0), "{}", output.stderr.escape_ascii());
    String::from_utf8(output.stdout).unwrap()
}

/// A request as a client without the wrapper would make it, and its status and text.
async fn request(bridge: &Bridge, method: &str, path: &str, body: Value) -> (u16, String) {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.request(method.parse().unwrap(), format!("{}{path}", bridge.url));
    let request = if body.is_null() { request } else { request.body(body.to_string()) };
    let response = request.bearer_auth(TOKEN).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// A lease as the 0.1 plugin acquires and stores it.
async fn acquire_as_0_1(bridge: &Bridge, brand: &str, reuse: bool) -> Value {
    let body = json!({
        "environmentId": "old", "runId": "run", "reuseLease": reuse, "keepAlive": reuse,
        "requestedCwd": "/workspace/evermore",
    });
    let path = format!("/api/{brand}-sandbox/v1/leases/acquire");
    serde_json::from_str(&request(bridge, "POST", &path, body).await.1).unwrap()
}

fn conforms(kind: Kind) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let report = bridge.cli().ok(&["conformance", "--transcript"]);
    assert!(report.contains(" passed, 0 failed, ") && !report.contains(TOKEN), "{report}");
    let lacking = [
        "reattach",
        "terminal",
        "transfer",
        "receipts",
        "expiry",
        "network",
        "register",
        "holders",
        "sleep",
        "snapshots",
        "ports",
        "previews",
        "ingress",
        "egress",
        "usage",
        "reach",
        "isolation",
        "disk-limit",
        "history",
        "not the local bridge",
    ];
    for skipped in report.lines().filter(|line| line.starts_with("skip")) {
        assert!(lacking.iter().any(|it| skipped.ends_with(&format!("{it})"))), "{skipped}");
    }
    assert_eq!(bridge.play("/counts")["running"], 0);
}

#[test]
fn the_0_1_bridge_conforms() {
    conforms(Kind::V1);
}

#[test]
fn the_stock_bridge_conforms() {
    conforms(Kind::Stock);
}

#[test]
fn doctor_and_probe_name_the_bridge_and_what_it_cannot_do() {
    for (bridge, name) in both(&[("BRIDGE_BRAND", "paperclip")]).zip(["0.1", "stock"]) {
        let report = bridge.cli().ok(&["doctor"]);
        assert!(report.ends_with(" 0 failed, 1 skipped\n"), "{report}");
        for words in [&format!("{name} bridge"), "no receipts", "expiry", "terminals", "list"] {
            assert!(report.contains(words), "{words}: {report}");
        }
        assert!(bridge.cli().ok(&["probe"]).contains("Warning: this older bridge can't confirm"));
    }
}

#[test]
fn a_wrong_token_is_named_with_the_secret_to_set() {
    for (bridge, secret) in both(&[]).zip(["BRIDGE_AUTH_TOKEN", "SANDBOX_API_KEY"]) {
        let cli = Cli::with_config(&bridge.config(json!({ "bridgeAuthToken": "wrong" })));
        let error = cli.run(&["run", "--", "true"]).stderr;
        assert!(error.contains("refused the token (401)") && error.contains(secret), "{error}");
    }
}

#[test]
fn doctor_fails_a_stock_bridge_that_lets_everyone_in() {
    let Some(bridge) = Bridge::start(Kind::Stock, &[("BRIDGE_AUTH_TOKEN", "")]) else { return };
    let finished = bridge.cli().run(&["doctor"]);
    let failure = finished.stdout.lines().find(|line| line.starts_with("FAIL")).unwrap();
    assert!(finished.code == Some(1) && failure.contains("without a token"), "{finished:#?}");
    assert!(bridge.cli().ok(&["probe"]).contains("anyone can run commands"));
}
