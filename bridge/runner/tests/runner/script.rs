//! The set-up script.

use serde_json::{Value, json};

use crate::Runner;
use crate::client::wait_for;

fn ask(runner: &Runner, script: &str, timeout_ms: u64) -> Value {
    let setup = json!({ "script": script, "cwd": "/workspace", "timeoutMs": timeout_ms });
    runner.call("POST /setup", setup).ok()
}

fn finish(runner: &Runner, script: &str, timeout_ms: u64) -> Value {
    wait_for("its end", || {
        Some(ask(runner, script, timeout_ms)).filter(|it| it["exit"].is_object())
    })
}

#[test]
fn a_script_runs_as_it_was_typed_and_stops_at_its_first_failure() {
    let long = format!("{}\n", "é".repeat(2047));
    for (script, code, tail) in [
        (
            "\u{feff}cat\r\nread x || echo \\\r\n  $FROM_PROFILE ${PWD##*/}\r\n",
            0,
            "yes workspace\n",
        ),
        ("[[ a ]] && echo bash >&2\n(exit 3)\necho never", 3, "bash\n"),
        ("\u{feff}\r\n#!/usr/bin/env sh\r\necho one\r\nfalse\r\necho never\r\n", 1, "one\n"),
        ("#!/bin/sh -\nset +e\nfalse\necho on", 0, "on\n"),
        ("#!/usr/bin/awk -f\nBEGIN { print 1 + 1 }", 0, "2\n"),
        ("#!/no/such/shell\ntrue", 127, "/no/such/shell: command not found\n"),
        ("head -c 9000000 /dev/zero; printf 'é%.0s' {1..3000}; echo", 0, &long),
    ] {
        let root = tempfile::tempdir().unwrap();
        let runner = Runner::in_folder(root.path());
        std::fs::write(runner.home.path().join(".profile"), "export FROM_PROFILE=yes").unwrap();
        let ended = finish(&runner, script, 60_000);
        assert_eq!((&ended["exit"]["exitCode"], &ended["tail"]), (&json!(code), &json!(tail)));
        let mut left = root.path().join(".evermore-state").read_dir().unwrap();
        assert!(left.all(|file| file.unwrap().file_name() == "npmrc"));
    }
}

#[test]
fn a_scripts_errors_keep_their_place_in_its_output() {
    let root = tempfile::tempdir().unwrap();
    let script = "for n in $(seq 200); do echo out $n; echo error $n >&2; done";
    let written: String = (1..=200).map(|n| format!("out {n}\nerror {n}\n")).collect();
    assert_eq!(finish(&Runner::in_folder(root.path()), script, 60_000)["tail"], written);
}

#[test]
fn a_script_runs_once_counts_as_a_command_and_has_a_deadline() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    let script = "echo run >> runs; cat runs; until [ -e go ]; do sleep 0.05; done";
    assert!(ask(&runner, script, 60_000)["exit"].is_null());
    assert_eq!(runner.get("/status").ok()["idleMs"], 0);
    runner.call("POST /stop", json!({ "holder": 1 })).ok();
    let seal =
        json!({ "number": 1, "generation": "0".repeat(32), "mark": "m", "stops": "background" });
    runner.call("POST /seal", seal).refused(409, "lease_busy");
    std::fs::write(root.path().join("workspace/go"), "").unwrap();
    for _ in 0..2 {
        let ended = finish(&runner, script, 60_000);
        assert_eq!((&ended["exit"]["exitCode"], &ended["tail"]), (&json!(0), &json!("run\n")));
    }
    assert_eq!(finish(&Runner::in_folder(root.path()), "sleep 600", 50)["exit"]["timedOut"], true);
}
