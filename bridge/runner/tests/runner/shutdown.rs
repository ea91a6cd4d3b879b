//! What the runner does when it is told to end.

use rustix::process::Signal;
use serde_json::json;

use crate::Runner;
use crate::client::{is_sleeping, unique, wait_for};

/// Sends TERM, and waits until new commands are refused.
fn terminate(runner: &mut Runner) {
    runner.signal(Signal::TERM);
    let start = json!({ "argv": ["true"], "timeoutMs": 60_000, "detached": true }).to_string();
    let refusal = wait_for("a refusal", || {
        let reply = runner.send(&format!("PUT /commands/{}", unique()), start.as_bytes());
        (reply.status != 200).then_some(reply)
    });
    assert!(refusal.refused(503, "unavailable").contains("shutting down"));
}

#[test]
fn after_term_a_running_command_finishes_and_all_of_its_output_is_collected() {
    let mut runner = Runner::new();
    let daemon = runner.leave_a_daemon();
    drop(runner.start("a", "read go; head -c 5000000 /dev/zero", json!({ "stdinOpen": true })));
    terminate(&mut runner);
    runner.send("PUT /commands/a/stdin?offset=0", b"\n").ok();
    wait_for("its exit", || runner.get("/commands/a").ok()["exit"].as_object().cloned());
    let ran = runner.get("/commands/a/output").frames(|_| false, drop);
    assert_eq!((ran.stdout.len(), ran.code()), (5_000_000, Some(0)));
    assert!(is_sleeping(&daemon));
    runner.call("POST /commands/a/ack", json!({ "offset": 5_000_000 })).ok();
    assert!(runner.child.wait().unwrap().success() && !is_sleeping(&daemon));
}

#[test]
fn a_second_term_or_an_interrupt_ends_the_commands_at_once() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut runner = Runner::new();
        runner.start("a", "echo ready; exec sleep 600", json!({})).until("ready");
        let output = runner.get("/commands/a/output");
        terminate(&mut runner);
        runner.signal(signal);
        assert_eq!(output.frames(|_| false, drop).signal(), Some("SIGTERM"));
        assert!(runner.child.wait().unwrap().success());
    }
}
