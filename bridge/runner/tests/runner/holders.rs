//! Stopping one holder's commands, and nobody else's.

use serde_json::json;

use crate::Runner;
use crate::client::{Client, is_sleeping, marker, wait_for};

fn holder(runner: &Runner, number: &str) -> Client {
    let headers = format!("{}evermore-holder: {number}\r\n", runner.headers);
    Client { headers, ..runner.client.clone() }
}

#[test]
fn a_stop_ends_what_its_holder_started_and_what_nobody_owns_unless_that_is_spared() {
    let runner = Runner::new();
    let first = holder(&runner, "0");
    let second = holder(&runner, "1");
    let daemons = [&first, &second, &runner.client].map(Client::leave_a_daemon);
    let alive = || daemons.each_ref().map(|daemon| is_sleeping(daemon));
    first.start("first", "echo ready; sleep 600", json!({})).until("ready");
    second.start("second", "cat", json!({ "stdinOpen": true }));

    runner.call("POST /stop", json!({ "holder": 0, "spareUnowned": true })).ok();
    assert_eq!(alive(), [false, true, true]);
    assert_eq!(runner.attach("first", 0).signal(), Some("SIGTERM"));
    runner.call("POST /stop", json!({ "holder": 0 })).ok();
    assert_eq!(alive(), [false, true, false]);
    runner.send("PUT /commands/second/stdin?offset=0&end=true", b"on").ok();
    assert_eq!(runner.attach("second", 0).code(), Some(0));
    wait_for("a stop with no body", || {
        (runner.send("POST /stop", b"").status == 200).then_some(())
    });
    assert_eq!(alive(), [false; 3]);
}

#[test]
fn while_a_holder_is_stopped_only_its_own_starts_are_turned_away() {
    let runner = Runner::new();
    let first = holder(&runner, "1");
    let second = holder(&runner, "2");
    let script = "trap 'echo stopping' TERM; echo ready; while :; do sleep 0.05; done";
    first.start("slow", script, json!({})).until("ready");
    let output = runner.get("/commands/slow/output");
    let start = json!({ "argv": ["true"], "timeoutMs": 60_000 }).to_string();
    std::thread::scope(|scope| {
        scope.spawn(|| runner.client.call("POST /stop", json!({ "holder": 1 })).ok());
        output.until("stopping");
        assert_eq!(second.send("PUT /commands/theirs", start.as_bytes()).status, 200);
        first.send("PUT /commands/mine", start.as_bytes()).refused(503, "unavailable");
    });
    assert_eq!(runner.attach("theirs", 0).code(), Some(0));
    assert_eq!(first.sh("echo again"), "again\n");
}

#[test]
fn a_holder_that_disables_its_supervisor_is_still_stopped_alone() {
    let nursery = "$(cut -d ' ' -f 4 /proc/$PPID/stat)";
    for harm in ["kill -STOP $PPID", "kill -KILL $PPID", &format!("kill -KILL {nursery} $PPID")] {
        let runner = Runner::new();
        let marker = marker();
        let first = holder(&runner, "1");
        let second = holder(&runner, "2");
        let bystander = second.leave_a_daemon();
        let script = format!("trap '' TERM; setsid sleep {marker} & read go; {harm}; touch harmed");
        first.start("a", &script, json!({ "stdinOpen": true }));
        wait_for("its child", || is_sleeping(&marker).then_some(()));
        runner.send("PUT /commands/a/stdin?offset=0", b"\n").ok();
        // With its supervisor dead, the command may be killed before it gets any further.
        let harmed = || runner.home.path().join("harmed").exists() || !is_sleeping(&marker);
        wait_for("the harm", || harmed().then_some(()));
        runner.call("POST /stop", json!({ "holder": 1 })).ok();
        assert!(!is_sleeping(&marker) && is_sleeping(&bystander), "{harm}");
        assert_eq!(second.sh("echo next"), "next\n");
    }
}

#[test]
fn what_the_profiles_started_is_every_holders() {
    let runner = Runner::new();
    let marker = marker();
    let profile = format!("sleep {marker} > /dev/null 2>&1 &");
    std::fs::write(runner.home.path().join(".profile"), profile).unwrap();
    holder(&runner, "1").sh("true");
    wait_for("the profile's child", || is_sleeping(&marker).then_some(()));
    runner.call("POST /stop", json!({ "holder": 1 })).ok();
    assert!(is_sleeping(&marker));
    runner.call("POST /stop", json!({})).ok();
    assert!(!is_sleeping(&marker));
}

#[test]
fn a_holder_that_is_no_number_is_refused_and_stops_nothing() {
    let runner = Runner::new();
    let daemon = runner.leave_a_daemon();
    holder(&runner, "one").start("a", "true", json!({})).refused(400, "invalid_request");
    runner.call("POST /stop", json!({ "holder": "one" })).refused(400, "invalid_request");
    assert!(is_sleeping(&daemon));
}
