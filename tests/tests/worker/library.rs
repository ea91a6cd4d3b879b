//! The plugin's decisions that need a short time limit or a call that the worker never makes.

use std::time::Duration;

use end_to_end::{Bridge, Canned, Kind, overlay};
use host_harness::{Command, EndReason, FakeHost, LeaseRequest, LeaseState, Provider};
use serde_json::json;

#[tokio::test]
async fn a_set_up_that_outlasts_an_acquire_goes_on_for_a_later_one() {
    let bridge = Bridge::plain();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let script =
        format!("echo >> {path}/runs; until [ -e {path}/go ]; do sleep 0.05; done; echo set > up");
    let environment = bridge.environment(json!({ "setupScript": script }));
    let request = LeaseRequest::for_run("run");
    // The bridge holds a request for some seconds before it says what it is waiting for.
    let mut error = None;
    for seconds in [7, 20, 60] {
        let hurried = environment.clone().limited_to(Duration::from_secs(seconds));
        if error.insert(hurried.acquire(&request).await.unwrap_err()).code == "setting_up" {
            break;
        }
    }
    assert!(error.as_ref().unwrap().message.contains("a later run will find"), "{error:?}");
    std::fs::write(folder.path().join("go"), "").unwrap();
    let lease = environment.acquire(&request).await.unwrap().lease;
    let output = environment.output(&lease, &Command::new(["cat", "up"]), b"").await.unwrap();
    assert_eq!(output.stdout, b"set\n");
    assert_eq!(std::fs::read(folder.path().join("runs")).unwrap(), b"\n");
}

#[tokio::test]
async fn a_resume_that_is_still_waking_has_the_words_that_make_the_host_retry() {
    let bridge = Bridge::plain();
    let grant = bridge.environment(json!({})).acquire(&LeaseRequest::for_run("run")).await.unwrap();
    let waking = Canned::http(
        "503 Service Unavailable\r\nevermore-bridge: 3\r\nretry-after: 3600",
        r#"{"error": "starting", "message": "it is waking"}"#,
    );
    let environment = bridge.environment(json!({ "bridgeBaseUrl": waking.url() }));
    let error = environment.resume(&grant.lease, &LeaseRequest::for_run("run")).await.unwrap_err();
    assert!(error.message.contains("timed out"), "{error}");
}

#[tokio::test]
async fn a_lease_is_checked_against_each_setting_unless_its_list_was_changed_by_hand() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let plain = bridge.environment(json!({}));
    let usual = plain.acquire(&LeaseRequest::for_run("usual")).await.unwrap().lease;
    let settings = json!({
        "allowedHosts": "a.example", "protectedVariables": "KEY=a.example", "maxCostUsd": 1,
    });
    let ordered = bridge.environment(settings.clone());
    let lease = ordered.acquire(&LeaseRequest::for_run("ordered")).await.unwrap().lease;
    let refusal = async |changes, lease| {
        bridge
            .environment(changes)
            .check(lease, &LeaseRequest::for_run("run"))
            .await
            .err()
            .map(|it| it.code)
    };
    let mismatch = Some("spec_mismatch".to_owned());
    for (key, value) in settings.as_object().unwrap() {
        assert_eq!(refusal(json!({ key: value }), &usual).await, mismatch, "{key}");
        assert_eq!(refusal(json!({ key: value }), &lease).await, None, "{key}");
    }
    for other in [
        json!({ "allowedHosts": "b.example" }),
        json!({ "protectedVariables": "KEY=b.example" }),
        json!({ "maxCostUsd": 0.5 }),
    ] {
        assert_eq!(
            refusal(overlay(settings.clone(), other.clone()), &lease).await,
            mismatch,
            "{other}"
        );
    }
    plain.change_network(&lease, &[], true).await.unwrap();
    assert_eq!(refusal(settings, &lease).await, None);
}

#[tokio::test]
async fn when_one_fork_fails_none_is_left() {
    let Some(bridge) = Bridge::start(Kind::Plain, &[("MAX_LEASES", "4")]) else { return };
    let environment = bridge.environment(json!({}));
    let request = LeaseRequest::for_run("run");
    let lease = environment.acquire(&request).await.unwrap().lease;
    assert_eq!(environment.fork(&lease, &request, 12).await.unwrap_err().code, "lease_limit");
    assert_eq!(bridge.leases(), [lease.id]);
}

#[tokio::test]
async fn a_start_that_sticks_to_its_id_is_tried_under_another() {
    let Some(bridge) = Bridge::start(Kind::Workerd, &[]) else { return };
    bridge.play("/start-error?times=1&message=The container connection is temporarily unavailable");
    let environment = bridge.environment(json!({}));
    let lease = environment.acquire(&LeaseRequest::for_run("run")).await.unwrap().lease;
    let all = environment.list(None, 10, true).await.unwrap().leases;
    let others = all.iter().filter(|view| view.lease.id != lease.id).map(|view| view.end_reason);
    assert_eq!(Vec::from_iter(others), [Some(EndReason::Failed)]);
}

#[tokio::test]
async fn a_run_that_resumes_a_lease_hears_that_its_files_have_gone_back() {
    let Some(bridge) = Bridge::start(Kind::Workerd, &[]) else { return };
    let host = FakeHost::new(Provider::builtin().unwrap());
    let environment = host.environment("test", &bridge.config(json!({}))).unwrap();
    let request = LeaseRequest::for_run("run");
    let has_warned = || host.logs().iter().any(|line| line.contains("went back to the files"));
    let lease = environment.acquire(&request).await.unwrap().lease;
    environment.sleep(&lease, true).await.unwrap();
    let lease = environment.resume(&lease, &request).await.unwrap().lease;
    assert!(!has_warned());

    bridge.play("/kill");
    while environment.show(&lease.id).await.unwrap().state == LeaseState::Running {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    environment.resume(&lease, &request).await.unwrap();
    assert!(has_warned(), "{:?}", host.logs());
}
