//! The host's Runner, as far as the real host's tests can't go: bridges that can't serve it, Cloudflare
//! Access, and the gateway of the host's apps.

use std::process::Command;

use end_to_end::proxy::{Fault, Proxy};
use end_to_end::{Bridge, Canned, Kind, TOKEN, Worker, binary, overlay};
use serde_json::{Value, json};

const ENDPOINT: &str = "environmentRunnerIngressEndpoint";
const PATH: &str = "/api/runner/v1/connect/run";

fn for_runner() -> Value {
    json!({ "runId": "run", "agentId": "agent", "adapterType": "paperclip_runner" })
}

fn dialling(lease: &Value) -> Value {
    json!({ "lease": lease, "port": 43127, "path": PATH })
}

/// A worker under a shell, which stands for a host whose trust can't be told from its variables.
fn worker_of(config: Value) -> Worker {
    let mut host = Command::new("sh");
    host.args(["-c", r#"env -i "$0" worker; exit"#]).arg(binary());
    host.env_clear().envs([("HOME", "/nonexistent"), ("NODE_USE_SYSTEM_CA", "1")]);
    Worker::from_command(&mut host, overlay(config, json!({ "installAgents": false })))
}

#[test]
fn the_endpoint_is_the_bridges_own_origin_with_the_access_token_and_never_the_bridges() {
    let bridge = Bridge::plain();
    let access =
        json!({ "accessClientId": "id.access", "accessClientSecret": "the-access-secret" });
    let mut worker = worker_of(bridge.config(access));
    let lease = worker.acquire();
    let endpoint = worker.call(ENDPOINT, dialling(&lease));
    assert_eq!(endpoint["kind"], "authenticated_websocket");
    assert_eq!(endpoint["websocketUrl"], bridge.url.replace("http:", "wss:") + PATH);
    let headers = endpoint["secretHeaders"].as_array().unwrap();
    let names = Vec::from_iter(headers.iter().map(|header| header["name"].as_str().unwrap()));
    assert_eq!(
        names,
        ["cf-access-client-id", "cf-access-client-secret", "evermore-ingress-secret"]
    );
    assert!(!endpoint.to_string().contains(TOKEN));
    assert_eq!(
        worker.call(ENDPOINT, dialling(&lease)),
        endpoint,
        "a second call shuts the first out"
    );
    let key = headers[2]["value"].as_str().unwrap().rsplit(':').next().unwrap();
    assert!(!json!(worker.seen).to_string().contains(key));
    let grep = Command::new("grep").args(["-rqs", key]).arg(bridge.folder()).status();
    assert!(!grep.unwrap().success(), "the bridge has stored the key");

    for path in ["relative", "/a?b", "/a b", "/a#b"] {
        let params = overlay(dialling(&lease), json!({ "path": path }));
        assert_eq!(worker.error(ENDPOINT, params)["code"], -32602, "{path}");
    }
    worker.call("environmentDestroyLease", Worker::naming(&lease));
    assert_eq!(worker.error(ENDPOINT, dialling(&lease))["data"]["code"], "lease_lost");
}

#[test]
fn an_older_bridge_is_refused_with_the_step_that_upgrades_it() {
    let is_refusal = |error: Value| {
        let message = error["message"].as_str().unwrap();
        assert!(message.contains("can't let the host's Runner reach a sandbox"), "{message}");
        assert!(message.contains("host-harness init"), "{message}");
    };
    for kind in [Kind::V1, Kind::Stock] {
        let Some(bridge) = Bridge::start(kind, &[]) else { return };
        let mut worker = worker_of(bridge.config(json!({})));
        is_refusal(worker.error("environmentAcquireLease", for_runner()));
        let lease = worker.acquire();
        is_refusal(worker.error(ENDPOINT, dialling(&lease)));
    }
    let bridge = Bridge::plain();
    let proxy = Proxy::start(&bridge.url);
    let mut worker = worker_of(bridge.config(json!({ "bridgeBaseUrl": proxy.url })));
    let lease = worker.acquire();
    proxy.plan(|_| Fault::Rewrite("/ingress ", "/unknown "));
    is_refusal(worker.error(ENDPOINT, dialling(&lease)));
}

#[test]
fn a_sandbox_with_its_machines_ports_is_refused_before_the_run_and_left_nowhere() {
    let bridge = Bridge::plain();
    let mut worker = worker_of(bridge.config(json!({})));
    let refusal = worker.error("environmentAcquireLease", for_runner());
    let message = refusal["message"].as_str().unwrap();
    assert!(
        message.contains("a network of its own") && message.contains("node:24-trixie"),
        "{message}"
    );
    assert_eq!(bridge.leases(), Vec::<String>::new());
    let summary = worker.call("environmentProbe", json!({}))["summary"].take();
    assert!(
        summary.as_str().unwrap().ends_with(&format!("will not work yet: {message}.")),
        "{summary}"
    );
}

#[test]
fn codex_finds_the_gateway_of_the_hosts_apps_in_its_config_and_nothing_else_of_the_host() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let host = Canned::http("200 OK", "from the gateway");
    let mut worker = worker_of(bridge.config(json!({})));
    let lease = worker.acquire();
    let url = format!("{}/mcp/gateways/gw_1", host.url().trim_end_matches('/'));
    let prepare = format!(r#"mkdir -p /tmp/codex && echo 'url = "{url}"' >/tmp/codex/config.toml"#);
    worker.call("environmentExecute", Worker::script(&lease, &prepare));
    let daemon = r#"url=$(cut -d '"' -f 2 "$CODEX_HOME/config.toml"); test "$url" = "$PAPERCLIP_NATIVE_MCP_URL"
        ask() { curl -sS -X POST -H 'authorization: Bearer token' "$@"; }
        ask "$url"; ask -o /dev/null -w ' %{http_code}' "${url%/mcp/*}/api/companies""#;
    let start = json!({
        "lease": lease, "command": "sh",
        "args": ["-c", format!("set -e; {daemon}"), "paperclip-runner-launch", "/tmp/a/b/c/identity", "nonce"],
        "env": { "CODEX_HOME": "/tmp/codex", "PAPERCLIP_NATIVE_MCP_URL": url },
    });
    let result = worker.call("environmentExecute", start);
    assert_eq!(result["stdout"], "from the gateway 403", "{result}");
}
