//! The worker's side of custom images. `tests/host/custom-image.test.ts` has the real host's.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use end_to_end::{Bridge, Kind, Worker, eventually, has_program, is_alive, overlay};
use serde_json::{Value, json};

use crate::rig::{Running, finish};

const START: &str = "environmentStartInteractiveSetup";
const GET: &str = "environmentGetInteractiveSetup";
const CANCEL: &str = "environmentCancelInteractiveSetup";

/// The user at the host, and the port, of a set-up's `ssh USER@HOST -p PORT`.
fn address(setup: &Value) -> (String, u16) {
    let command = setup["connectionPayload"]["command"].as_str().unwrap();
    let (user, port) = command.strip_prefix("ssh ").unwrap().split_once(" -p ").unwrap();
    (user.into(), port.parse().unwrap())
}

fn ssh((user, port): &(String, u16), script: &str) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.args(["-F", "none", "-p", &port.to_string()]);
    for option in ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null", "BatchMode yes"] {
        ssh.args(["-o", option]);
    }
    ssh.args([user, script]).env_remove("SSH_AUTH_SOCK");
    ssh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    ssh
}

fn naming(setup: &Value, more: Value) -> Value {
    overlay(json!({ "providerLeaseId": setup["providerLeaseId"] }), more)
}

#[test]
fn work_is_captured_by_a_later_worker_and_runs_get_it_under_their_set_up_script() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]).filter(|_| has_program("ssh")) else {
        return;
    };
    let config = bridge.config(json!({ "setupScript": "echo script >> ~/layers" }));
    let mut worker = Worker::start(config.clone());
    // The host names the config's `image` as the source of a first set-up, and it is no snapshot.
    let from_image = json!({ "sourceTemplateRef": "node:24", "sourceTemplateKind": "image" });
    let setup = worker.call(START, overlay(json!({ "sessionId": "one" }), from_image));
    let (user, port) = address(&setup);
    let stranger = finish(&mut ssh(&(format!("0{user}"), port), "true"));
    assert!(stranger.code == Some(255) && stranger.stderr.contains("denied"), "{stranger:?}");
    let sleep = format!("sleep 600.{}", fastrand::u32(1 << 30..));
    let script = format!("echo first >> ~/layers; echo up; {sleep}");
    let mut terminal = Running::start(&mut ssh(&(user, port), &script));
    terminal.line();
    worker.call("shutdown", json!({}));
    assert_eq!(terminal.code(), Some(255));

    let mut worker = Worker::start(config.clone());
    let again = worker.call(GET, naming(&setup, json!({ "includeConnectionPayload": true })));
    assert_eq!(finish(&mut ssh(&address(&again), "cat ~/layers")).stdout, "first\n");
    let mut capture = |setup: &Value| {
        let captured = worker.call("environmentCaptureTemplate", naming(setup, json!({})));
        assert_eq!(worker.call(CANCEL, naming(setup, json!({})))["status"], "cancelled");
        let name = &captured["templateRef"];
        (name.clone(), worker.call(START, json!({ "sessionId": "two", "sourceTemplateRef": name })))
    };
    let (first, next) = capture(&setup);
    eventually("its door closes", || TcpStream::connect(("127.0.0.1", address(&again).1)).is_err());
    assert!(!is_alive(&sleep));
    assert_eq!(finish(&mut ssh(&address(&next), "echo second >> ~/layers")).code, Some(0));
    let (second, _) = capture(&next);
    assert_eq!(worker.call(CANCEL, naming(&setup, json!({})))["status"], "missing");
    for existed in [true, false] {
        let reply = worker.call("environmentDeleteTemplate", json!({ "templateRef": first }));
        assert_eq!(reply["deleted"], existed);
    }

    worker.config = overlay(config, json!({ "snapshot": second }));
    let lease = worker.acquire();
    let layers = worker.call("environmentExecute", Worker::script(&lease, "cat ~/layers"));
    assert_eq!(layers["stdout"], "first\nsecond\nscript\n");
}

#[test]
fn a_user_name_expires_and_so_does_a_set_up_that_nobody_finishes() {
    let bridge = Bridge::plain();
    let mut worker = Worker::start(bridge.config(json!({})));
    let soon = humantime::format_rfc3339(SystemTime::now() + Duration::from_secs(10)).to_string();
    let start =
        json!({ "sessionId": "one", "expiresAt": soon, "connectionExpiresInMinutes": 0.01 });
    let setup = worker.call(START, start);
    eventually("its door closes", || TcpStream::connect(("127.0.0.1", address(&setup).1)).is_err());
    eventually("it is missing", || {
        worker.call(GET, naming(&setup, json!({})))["status"] == "missing"
    });
    eventually("its sandbox is gone", || bridge.leases().is_empty());
}
