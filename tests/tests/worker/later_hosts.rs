//! What hosts after 2026.916.1 ask, in the shapes that their docs give. None of them can be installed.

use end_to_end::proxy::{Fault, Proxy};
use end_to_end::{Bridge, Kind, Worker, overlay};
use serde_json::{Value, json};

use crate::start;

fn inspect(worker: &mut Worker, lease: &Value) -> Value {
    let mut answer = worker.call("environmentInspectLease", Worker::naming(lease));
    assert_eq!(answer["providerLeaseId"], lease["providerLeaseId"]);
    answer["state"].take()
}

#[test]
fn only_a_failure_that_may_pass_has_the_evidence_on_which_the_host_tries_again() {
    let bridge = Bridge::start(Kind::Plain, &[("MAX_LEASES", "1")]).unwrap();
    let proxy = Proxy::start(&bridge.url);
    let config = bridge.config(json!({ "bridgeBaseUrl": proxy.url, "timeoutMs": 1 }));
    let mut worker = Worker::start(config.clone());
    let lease = worker.acquire();
    let acquire = |worker: &mut Worker, changes| {
        let params = json!({ "runId": "second", "config": overlay(config.clone(), changes) });
        worker.error("environmentAcquireLease", params)["data"].take()
    };
    let schema = "paperclip/environment-acquire-error/v1";
    assert_eq!(
        acquire(&mut worker, json!({})),
        json!({ "code": "lease_limit", "schema": schema, "providerDiagnostic": { "httpStatus": 429 } })
    );
    assert_eq!(
        acquire(&mut worker, json!({ "bridgeAuthToken": "wrong" })),
        json!({ "code": "token" })
    );

    proxy.plan(|_| Fault::page(502, &["retry-after: 600"], "Bad gateway"));
    let resumed = worker.error("environmentResumeLease", Worker::naming(&lease));
    assert_eq!(resumed["data"]["schema"], "paperclip/environment-resume-error/v1");
    assert_eq!(resumed["data"]["diagnostic"], json!({ "httpStatus": 502 }));
}

#[test]
fn a_lease_is_inspected_without_being_woken_and_is_not_taken_for_its_successor() {
    let (bridge, mut worker) = start(json!({ "reuseLease": true, "whenIdle": "sleep" }));
    let lease = worker.acquire();
    assert_eq!(inspect(&mut worker, &lease), "active");
    worker.call("environmentStopLease", Worker::naming(&lease));
    assert_eq!(inspect(&mut worker, &lease), "stopped");
    assert_eq!(inspect(&mut worker, &lease), "stopped");

    let mut refused = Worker::start(bridge.config(json!({ "bridgeAuthToken": "wrong" })));
    assert_eq!(inspect(&mut refused, &lease), "unknown");

    worker.call("environmentDestroyLease", Worker::naming(&lease));
    assert_eq!(inspect(&mut worker, &lease), "destroyed");
    let successor = worker.acquire();
    assert_eq!(successor["providerLeaseId"], lease["providerLeaseId"]);
    assert_eq!(inspect(&mut worker, &successor), "active");
    assert_eq!(inspect(&mut worker, &lease), "destroyed");
}

#[test]
fn an_attempt_that_is_repeated_gets_the_same_lease_for_as_long_as_that_lives() {
    let (bridge, mut worker) = start(json!({}));
    let attempt = |id: &str| json!({ "runId": "run", "creationOperationId": id });
    let first = worker.call("environmentAcquireLease", attempt("one"));
    // The host asks again when its worker has died with the answer.
    let mut worker = Worker::start(bridge.config(json!({})));
    assert_eq!(worker.call("environmentAcquireLease", attempt("one")), first);
    let second = worker.call("environmentAcquireLease", attempt("two"));
    assert_ne!(second["providerLeaseId"], first["providerLeaseId"]);
    assert_eq!(bridge.leases().len(), 2);

    worker.call("environmentDestroyLease", Worker::naming(&first));
    let again = worker.call("environmentAcquireLease", attempt("one"));
    assert_eq!(inspect(&mut worker, &again), "active");
}

#[test]
fn a_commands_own_timeout_wins_and_zero_means_none() {
    let (_bridge, mut worker) = start(json!({ "timeoutMs": 50 }));
    let lease = worker.acquire();
    for (script, limits, is_timed_out) in [
        ("sleep 600", json!({ "timeoutMs": 600_000, "commandTimeoutMs": 50 }), true),
        ("sleep 0.5", json!({ "timeoutMs": 50, "commandTimeoutMs": 0 }), false),
        ("sleep 600", json!({ "timeoutMs": 0 }), true),
    ] {
        let params = overlay(Worker::script(&lease, script), limits.clone());
        assert_eq!(worker.call("environmentExecute", params)["timedOut"], is_timed_out, "{limits}");
    }
}

#[test]
fn a_snapshots_identity_leads_to_that_snapshot_and_to_no_later_one_of_its_name() {
    let (bridge, mut worker) = start(json!({}));
    let cli = bridge.cli();
    let source = worker.acquire();
    let source_id = source["providerLeaseId"].as_str().unwrap();
    let capture = |worker: &mut Worker, text: &str| {
        worker.call("environmentExecute", Worker::script(&source, &format!("echo {text} >made")));
        cli.json(&["--company", "company", "snapshot", "create", source_id, "base"]);
    };
    let from = |snapshot: &Value, resolves: bool| {
        let config = bridge.config(json!({ "snapshot": snapshot }));
        json!({ "runId": "run", "config": config, "resolveSnapshotIdentity": resolves })
    };
    capture(&mut worker, "first");
    let lease = worker.call("environmentAcquireLease", from(&"base".into(), true));
    let identity = &lease["metadata"]["snapshotIdentity"];
    let Value::String(created_at) = &identity["createdAt"] else { panic!("{lease}") };
    humantime::parse_rfc3339(created_at).unwrap();
    let expected = json!({
        "provider": "cloudflare", "requestedRef": "base", "id": identity["id"], "name": "base",
        "organizationId": "company", "createdAt": created_at,
    });
    assert_eq!((&lease["metadata"]["snapshot"], identity), (&"base".into(), &expected));

    let pinned = worker.call("environmentAcquireLease", from(&identity["id"], false));
    assert_eq!(pinned["metadata"].get("snapshotIdentity"), None);
    assert_eq!(
        worker.call("environmentExecute", Worker::script(&pinned, "cat made"))["stdout"],
        "first\n"
    );

    cli.json(&["--company", "company", "snapshot", "delete", "base"]);
    capture(&mut worker, "second");
    let live = bridge.leases().len();
    for resolves in [false, true] {
        let refusal = worker.error("environmentAcquireLease", from(&identity["id"], resolves));
        assert_eq!(refusal["data"], json!({ "code": "unknown_snapshot" }));
    }
    assert_eq!(bridge.leases().len(), live);
    let newer = worker.call("environmentAcquireLease", from(&"base".into(), true));
    assert_ne!(newer["metadata"]["snapshotIdentity"]["id"], identity["id"]);
}

#[test]
fn a_sandbox_that_the_host_keeps_warm_by_itself_sleeps_when_it_is_released() {
    let hosts = json!({
        "reuseLease": true, "warmRunnerIdleTimeoutMs": 300_000, "runnerReconnectGraceMs": 120_000,
    });
    for saved in [json!({}), json!({ "keepSandbox": "no", "whenIdle": "end" })] {
        let (_bridge, mut worker) = start(overlay(saved, hosts.clone()));
        let validation = worker.call("environmentValidateConfig", json!({}));
        assert_eq!(validation["errors"], json!([]));
        assert!(!validation["warnings"].to_string().contains("not a known key"), "{validation}");
        let lease = worker.acquire();
        worker.call("environmentExecute", Worker::script(&lease, "echo kept >note"));
        worker.call("environmentReleaseLease", Worker::naming(&lease));
        assert_eq!(inspect(&mut worker, &lease), "stopped");
        let resumed = worker.call("environmentResumeLease", Worker::naming(&lease));
        let read = worker.call("environmentExecute", Worker::script(&resumed, "cat note"));
        assert_eq!(read["stdout"], "kept\n");
    }
}
