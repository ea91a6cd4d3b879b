//! A lease's life on bridges that keep no record of it.

use end_to_end::{Bridge, Kind, eventually};
use host_harness::{Command, Disposal, Ending, ErrorKind, LeaseRequest, TerminalSize};
use serde_json::{Value, json};

use crate::{acquire, both, request, sh};

#[tokio::test]
async fn a_sandbox_that_slept_is_lost_and_is_not_left_running() {
    for bridge in both(&[]) {
        let (environment, lease) = &acquire(&bridge, json!({})).await;
        bridge.play("/kill");
        let ran = environment.output(lease, &Command::new(["true"]), b"input").await.map(drop);
        assert_eq!(bridge.play("/counts")["running"], 0);
        let resumed = environment.resume(lease, &LeaseRequest::for_run("run")).await.map(drop);
        assert_eq!(bridge.play("/counts")["running"], 0);
        let realized = environment.realize_workspace(lease, None).await.map(drop);
        assert_eq!(bridge.play("/counts")["running"], 0);
        for result in [ran, resumed, realized] {
            assert_eq!(result.unwrap_err().kind, ErrorKind::LeaseLost);
        }
    }
}

#[tokio::test]
async fn a_late_command_neither_runs_in_a_successor_nor_destroys_it() {
    let Some(bridge) = Bridge::start(Kind::V1, &[]) else { return };
    let reuse = json!({ "reuseLease": true, "keepAlive": true });
    let (environment, old) = &acquire(&bridge, reuse.clone()).await;
    assert_eq!(environment.finish(old, Disposal::Cancel).await.unwrap(), Ending::Unconfirmed);
    assert_eq!(bridge.play("/counts")["running"], 0);
    let new = &acquire(&bridge, reuse).await.1;
    assert_eq!((&*old.id, &*new.id), ("pc-env-test", "pc-env-test"));
    let late = environment.output(old, &Command::new(["touch", "late"]), b"").await;
    assert_eq!(late.unwrap_err().kind, ErrorKind::LeaseLost);
    sh(environment, new, "test ! -e late").await;
}

#[tokio::test]
async fn what_cannot_be_done_is_refused_and_renewing_costs_no_request() {
    for bridge in both(&[]) {
        let plain = || LeaseRequest::for_run("run");
        for (changes, request, naming) in [
            (json!({ "enableInternet": false }), plain(), "enableInternet"),
            (json!({ "instanceType": "standard-1" }), plain(), "instanceType"),
            (json!({ "whenIdle": "sleep" }), plain(), "whenIdle"),
            (json!({ "snapshot": "base" }), plain(), "snapshot"),
            (json!({ "setupScript": "true" }), plain(), "setupScript"),
            (json!({ "previewPorts": 3000 }), plain(), "previewPorts"),
            (json!({ "allowedHosts": "a.example" }), plain(), "allowedHosts"),
            (json!({ "protectedVariables": "A=a.example" }), plain(), "protectedVariables"),
            (json!({ "maxCostUsd": 1 }), plain(), "maxCostUsd"),
            (json!({}), LeaseRequest { expires_at: Some(1 << 42), ..plain() }, "expiry"),
        ] {
            let error = bridge.environment(changes).acquire(&request).await.unwrap_err();
            assert!(error.kind == ErrorKind::Unsupported && error.message.contains(naming));
        }
        assert_eq!(bridge.play("/counts")["starts"], 0);

        let (environment, lease) = &acquire(&bridge, json!({})).await;
        bridge.play("/requests");
        assert_eq!(environment.renew(lease).await.unwrap(), None);
        assert_eq!(bridge.play("/requests"), json!([]));
        let terminal = Some(TerminalSize { columns: 80, rows: 24 });
        let listed = bridge.environment(json!({ "allowedHosts": "a.example" }));
        let on_terminal = Command { terminal, ..Command::new(["true"]) };
        for result in [
            environment.output(lease, &on_terminal, b"").await.map(drop),
            environment.start(lease, "id", &Command::new(["true"])).await,
            environment.list(None, 10, false).await.map(drop),
            environment.finish(lease, Disposal::Retain).await.map(drop),
            environment.list_snapshots().await.map(drop),
            listed.resume(lease, &LeaseRequest::for_run("run")).await.map(drop),
        ] {
            assert_eq!(result.unwrap_err().kind, ErrorKind::Unsupported);
        }
    }
}

#[test]
fn an_acquire_waits_for_a_free_container() {
    for bridge in both(&[("MAX_LEASES", "1")]) {
        let cli = bridge.cli();
        let first = cli.ok(&["lease", "acquire"]);
        bridge.play("/requests");
        let second = cli.command(&["run", "--", "echo", "in"]).spawn().unwrap();
        let mut tries = 0;
        eventually("it has been turned away", || {
            let seen: Vec<Value> = serde_json::from_value(bridge.play("/requests")).unwrap();
            let paths = seen.iter().map(|seen| seen["path"].as_str().unwrap());
            tries += paths.filter(|p| p.ends_with("/acquire") || p.ends_with("/exec")).count();
            tries >= 2
        });
        cli.ok(&["lease", "destroy", first.trim()]);
        assert_eq!(second.wait_with_output().unwrap().stdout, b"in\n");
    }
}

#[tokio::test]
async fn another_programs_sandbox_is_left_as_it_is() {
    let Some(bridge) = Bridge::start(Kind::Stock, &[]) else { return };
    let touch = json!({ "argv": ["touch", "/workspace/theirs"] });
    request(&bridge, "POST", "/v1/sandbox/theirs/exec", touch).await;
    let error = bridge.environment(json!({})).find("theirs").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::InvalidRequest);
    assert_eq!(bridge.play("/counts")["running"], 1);
}

#[test]
fn destroying_a_lease_again_claims_no_proof() {
    for bridge in both(&[]) {
        let cli = bridge.cli();
        let lease = cli.ok(&["lease", "acquire"]);
        for _ in 0..2 {
            assert_eq!(cli.json(&["lease", "destroy", lease.trim()])["state"], "unconfirmed");
        }
    }
}

#[tokio::test]
async fn keep_alive_and_sleep_after_hold_after_every_call_to_the_0_1_bridge() {
    let Some(bridge) = &Bridge::start(Kind::V1, &[]) else { return };
    let awake_after =
        |minutes: u32| bridge.play(&format!("/idle?minutes={minutes}"))["running"] == 1;
    let kept = json!({ "reuseLease": true, "keepAlive": true });
    for (changes, minutes) in [(json!({ "sleepAfter": "2h" }), 119), (kept, 10_000)] {
        let (environment, lease) = &acquire(bridge, changes).await;
        assert!(awake_after(minutes), "acquire");
        environment.realize_workspace(lease, None).await.unwrap();
        assert!(awake_after(minutes), "realize");
        sh(environment, lease, "find . -mindepth 1 -delete").await;
        assert!(awake_after(minutes), "a command");
        let refused = Command { cwd: Some("missing".into()), ..Command::new(["true"]) };
        environment.output(lease, &refused, b"").await.unwrap_err();
        assert!(awake_after(minutes), "a refused command");
        environment.find(&lease.id).await.unwrap();
        assert!(awake_after(minutes), "find");
        environment.resume(lease, &LeaseRequest::for_run("run")).await.unwrap();
        assert!(awake_after(minutes), "resume");
        assert_eq!(sh(environment, lease, "ls -A").await, "");
        assert_eq!(awake_after(120), minutes > 120);
    }
}

#[tokio::test]
async fn keeping_a_sandbox_that_is_gone_leaves_no_empty_one_awake() {
    let Some(bridge) = Bridge::start(Kind::V1, &[]) else { return };
    let kept = json!({ "reuseLease": true, "keepAlive": true });
    let (environment, lease) = &acquire(&bridge, kept).await;
    bridge.play("/kill");
    environment.finish(lease, Disposal::Release).await.unwrap();
    assert_eq!(bridge.play("/counts")["running"], 0);
}
