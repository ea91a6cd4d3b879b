//! How commands start and end.

use serde_json::json;

use crate::Runner;
use crate::client::{is_sleeping, marker, terminate, wait_for};

#[test]
fn a_command_inherits_no_signal_state_and_no_descriptors() {
    let runner = Runner::new();
    let signals =
        runner.run("", json!({ "argv": ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"] }));
    assert_eq!(signals.text().matches("\t0000000000000000\n").count(), 2, "{}", signals.text());
    assert_eq!(runner.sh("ls /proc/self/fd"), "0\n1\n2\n3\n");
}

#[test]
fn a_program_that_cannot_be_run_gives_a_shells_status_and_its_name() {
    let runner = Runner::new();
    runner.sh("echo 'exit 9' > plain; cp plain script; chmod +x script; mkdir folder");
    for (program, code) in
        [("no-such", 127), ("./no-such", 127), ("./plain", 126), ("./folder", 126)]
    {
        let ran = runner.run("", json!({ "argv": [program] }));
        assert!(ran.code() == Some(code) && ran.stderr.starts_with(program), "{ran:?}");
    }
    let found =
        runner.run("", json!({ "argv": ["script"], "env": { "PATH": runner.home.path() } }));
    assert_eq!(found.code(), Some(9));
    assert_eq!(runner.run("", json!({ "argv": ["true", "x".repeat(3 << 20)] })).code(), Some(126));
}

#[test]
fn a_timeout_ends_its_whole_tree_and_no_other() {
    let runner = Runner::new();
    let marker = marker();
    let bystander = runner.leave_a_daemon();
    let script = format!("(trap '' TERM; setsid sleep {marker} &); sleep {marker}");
    let ran = runner.run(&script, json!({ "timeoutMs": 500 }));
    assert!(ran.exit.as_ref().unwrap().timed_out && ran.signal() == Some("SIGTERM"), "{ran:?}");
    assert!(!is_sleeping(&marker) && is_sleeping(&bystander));
}

#[test]
fn a_background_child_lives_on_and_may_write_until_its_command_is_cancelled() {
    let runner = Runner::new();
    let marker = marker();
    let script =
        format!("mkfifo go; (cat go; head -c 20000000 /dev/zero && sleep {marker}) & echo started");
    assert_eq!(runner.finish("a", runner.start("a", &script, json!({}))).text(), "started\n");
    runner.sh("echo > go");
    wait_for("its output to be drained", || is_sleeping(&marker).then_some(()));
    runner.control("a", "k", json!({ "action": "cancel" })).ok();
    wait_for("its end", || (!is_sleeping(&marker)).then_some(()));
}

#[test]
fn a_repeated_control_has_one_effect() {
    let runner = Runner::new();
    let script =
        "trap 'echo one' USR1; trap 'exit 5' USR2; echo ready; while :; do sleep 0.05; done";
    runner.start("a", script, json!({})).until("ready");
    let signal =
        |key, name| runner.control("a", key, json!({ "action": "signal", "signal": name }));
    signal("1", "SIGUSR1").ok();
    runner.get("/commands/a/output").until("one");
    signal("1", "SIGUSR1").ok();
    signal("2", "SIGNOPE").refused(400, "invalid_request");
    signal("3", "SIGUSR2").ok();
    let ran = runner.attach("a", 0);
    assert_eq!((&*ran.text(), ran.code()), ("ready\none\n", Some(5)));
}

#[test]
fn a_terminal_is_the_controlling_one_and_can_be_resized_and_interrupted() {
    let runner = Runner::new();
    let start = json!({ "terminal": { "columns": 80, "rows": 24 }, "stdinOpen": true });
    let script = "echo $TERM >/dev/tty; stty size >&2; read line; stty size; exec cat";
    runner.start("a", script, start).until("xterm-256color\r\n24 80");
    runner.control("a", "k", json!({ "action": "resize", "columns": 100, "rows": 30 })).ok();
    runner.send("PUT /commands/a/stdin?offset=0", b"\n").ok();
    runner.get("/commands/a/output").until("30 100");
    runner.send("PUT /commands/a/stdin?offset=1", b"\x03").ok();
    assert_eq!(runner.attach("a", 0).signal(), Some("SIGINT"));
    let ran = runner.run("cat; seq 1 50000", json!({ "terminal": { "columns": 9, "rows": 9 } }));
    assert_eq!(ran.text().lines().count(), 50_000);
}

#[test]
fn a_command_that_loses_its_supervisor_is_ended_and_the_next_one_runs() {
    let runner = Runner::new();
    let marker = marker();
    assert_eq!(runner.sh("kill $PPID; echo unharmed"), "unharmed\n");
    let ran = runner.run(&format!("kill -9 $PPID; sleep {marker}"), json!({}));
    assert!(ran.signal() == Some("SIGKILL") && ran.stderr.contains("supervisor"), "{ran:?}");
    wait_for("its end", || (!is_sleeping(&marker)).then_some(()));
    assert_eq!(runner.sh("echo next"), "next\n");
}

#[test]
fn a_stop_and_a_sigterm_leave_nothing_running() {
    let mut runner = Runner::new();
    let daemon = runner.leave_a_daemon();
    runner.start("a", "echo ready; sleep 600", json!({})).until("ready");
    runner.call("POST /stop", json!({})).ok();
    assert!(!is_sleeping(&daemon) && runner.attach("a", 0).signal().is_some());
    let daemon = runner.leave_a_daemon();
    assert!(terminate(&mut runner.child).success() && !is_sleeping(&daemon));
}

#[test]
fn a_runner_that_is_killed_takes_its_commands_with_it() {
    let mut runner = Runner::new();
    let daemon = runner.leave_a_daemon();
    runner.child.kill().unwrap();
    wait_for("its end", || (!is_sleeping(&daemon)).then_some(()));
}

#[test]
fn commands_at_once_get_their_own_output() {
    let runner = Runner::new();
    std::thread::scope(|scope| {
        for number in 0..100 {
            let client = &runner.client;
            scope.spawn(move || {
                assert_eq!(client.sh(&format!("printf {number}")), number.to_string())
            });
        }
    });
}
