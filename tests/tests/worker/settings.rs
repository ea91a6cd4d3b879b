//! What a config's sleep, set-up, protected variables and budget come to, as the host sees it.

use base64::prelude::*;
use end_to_end::{Bridge, Kind, Worker, overlay};
use serde_json::{Value, json};

fn state(bridge: &Bridge, lease: &Value) -> Value {
    bridge.cli().json(&["lease", "show", lease["providerLeaseId"].as_str().unwrap()])["state"]
        .take()
}

fn stdout(worker: &mut Worker, params: Value) -> String {
    let result = worker.call("environmentExecute", params);
    assert_eq!(result["exitCode"], 0, "{result}");
    result["stdout"].as_str().unwrap().into()
}

/// Whether this asks the host to store a line with `words` in it.
fn stores(message: &Value, words: &str) -> bool {
    let line = message["params"]["message"].as_str();
    message["id"].is_string() && line.is_some_and(|line| line.contains(words))
}

/// The level of the first such line.
fn stored(worker: &mut Worker, words: &str) -> Value {
    worker.take(|message| stores(message, words))["params"]["level"].take()
}

#[test]
fn the_cost_of_a_run_is_stored_once_though_its_sandbox_is_destroyed_after_its_release() {
    let bridge = Bridge::plain();
    let mut worker = Worker::start(bridge.config(json!({})));
    let naming = Worker::naming(&worker.acquire());
    let stop = overlay(naming.clone(), json!({ "resourceDisposition": "stop_and_retain" }));
    worker.call("environmentReleaseLease", stop);
    assert_eq!(worker.call("environmentDestroyLease", naming)["state"], "destroyed");
    let costs = worker.seen.iter().filter(|message| stores(message, "cost an estimated $"));
    assert_eq!(costs.count(), 1, "{:?}", worker.seen);
}

#[test]
fn a_lease_that_is_stopped_and_retained_sleeps_and_is_resumed_with_its_files() {
    let bridge = Bridge::plain();
    let mut worker = Worker::start(bridge.config(json!({})));
    let mut lease = worker.acquire();
    for (method, kept) in [("environmentStopLease", "a\n"), ("environmentReleaseLease", "a\na\n")] {
        stdout(&mut worker, Worker::script(&lease, "echo a >> kept"));
        let stop =
            overlay(Worker::naming(&lease), json!({ "resourceDisposition": "stop_and_retain" }));
        assert_eq!(worker.call(method, stop)["state"], "stopped");
        assert_eq!(stored(&mut worker, "cost an estimated $"), "info");
        assert_eq!(state(&bridge, &lease), "asleep");
        bridge.cli().ok(&["lease", "gc", "--idle", "0s", "--yes"]);
        lease = worker.call("environmentResumeLease", Worker::naming(&lease));
        assert_eq!(stdout(&mut worker, Worker::script(&lease, "cat kept")), kept);
    }
}

#[test]
fn a_probe_runs_no_set_up_and_neither_it_nor_a_login_leaves_a_sleeper() {
    let bridge = Bridge::plain();
    let sleeping = bridge.config(json!({ "reuseLease": true, "whenIdle": "sleep" }));
    let script = "seq 2000; echo the last words; exit 3";
    let mut worker = Worker::start(overlay(sleeping.clone(), json!({ "setupScript": script })));
    assert_eq!(worker.call("environmentProbe", json!({}))["ok"], true);
    let error = worker.error("environmentAcquireLease", json!({ "runId": "run" }));
    assert_eq!(error["data"]["code"], "setup_failed");
    assert!(error["message"].as_str().unwrap().contains("the last words"), "{error}");

    worker.config = overlay(sleeping, json!({ "installAgents": false }));
    let login = worker
        .call("environmentAcquireLease", json!({ "runId": "a", "adapterType": "claude_local" }));
    assert_eq!(
        worker.call("environmentReleaseLease", Worker::naming(&login))["state"],
        "destroyed"
    );
    assert_eq!(bridge.leases(), [""; 0]);

    let lease = worker.acquire();
    assert_eq!(worker.call("environmentReleaseLease", Worker::naming(&lease))["state"], "stopped");
    assert_eq!(state(&bridge, &lease), "asleep");
}

#[test]
fn a_protected_value_is_swapped_wherever_the_host_puts_it_and_no_open_lease_is_resumed() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let open = bridge.config(json!({ "reuseLease": true, "keepAlive": true }));
    let protected = overlay(open.clone(), json!({ "protectedVariables": "KEY=api.example.test" }));
    let with_key = |lease: &Value, script: &str| {
        overlay(Worker::script(lease, script), json!({ "env": { "KEY": "the-real-value" } }))
    };
    let mut worker = Worker::start(open.clone());
    let unprotected = worker.acquire();
    worker.config = protected;
    let refusal = worker.error("environmentExecute", with_key(&unprotected, "true"));
    assert_eq!(refusal["data"]["code"], "spec_mismatch");
    worker.call("environmentReleaseLease", Worker::naming(&unprotected));
    let resumed = worker.call("environmentResumeLease", Worker::naming(&unprotected));
    assert_eq!(resumed["providerLeaseId"], Value::Null);

    let lease = worker.acquire();
    let lease = worker.call("environmentResumeLease", Worker::naming(&lease));
    // From here on only the lease says what is protected.
    worker.config = open;
    let placeholder = stdout(&mut worker, with_key(&lease, "printf %s \"$KEY\""));
    assert!(placeholder.contains("placeholder"), "{placeholder}");
    let launch = |key: &str| {
        json!({ "command": "agent", "env": { "KEY": key, "OTHER": "as it was" } }).to_string()
    };
    let name = "PAPERCLIP_PROCESS_SESSION_COMMAND_B64";
    let packed = BASE64_STANDARD.encode(launch("the-real-value"));
    let unpack = format!("printenv {name} | base64 -d");
    for params in [
        Worker::script(&lease, &format!("true\n{name}='{packed}' {unpack}")),
        overlay(Worker::script(&lease, &unpack), json!({ "env": { name: packed } })),
    ] {
        assert_eq!(stdout(&mut worker, params), launch(&placeholder));
    }
    assert!(!json!([lease, refusal, worker.seen]).to_string().contains("the-real-value"));
}

#[test]
fn a_run_is_warned_of_its_budget_then_stopped_with_the_reason_and_a_resume_brings_a_new_one() {
    // About a second and a half of the usual sandbox.
    let bridge = Bridge::plain();
    let mut worker =
        Worker::start(bridge.config(json!({ "maxCostUsd": 0.00003, "whenIdle": "sleep" })));
    let lease = worker.acquire();
    let result = worker.call("environmentExecute", Worker::script(&lease, "sleep 600"));
    assert!(
        result["exitCode"] != 0
            && result["stderr"].as_str().unwrap().contains("budget of $0.00003"),
        "{result}"
    );
    assert_eq!(stored(&mut worker, "of its budget of $0.00003"), "warn");
    worker.config["maxCostUsd"] = 1.into();
    let lease = worker.call("environmentResumeLease", Worker::naming(&lease));
    assert_eq!(stdout(&mut worker, Worker::script(&lease, "echo again")), "again\n");
}
