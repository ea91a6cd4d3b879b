//! Memory, CPU and process limits.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use bridge_runner::setup::SETUP_VARIABLE;
use bridge_wire::runner::KEY_VARIABLE;
use end_to_end::{Finished, binary, eventually};
use rustix::process::{Signal, geteuid, kill_process};
use serde_json::json;

use crate::client::{Client, is_sleeping};
use crate::rig::{Backend, Rig, on_each, parent_of, runner_above};

const MEBIBYTE: u64 = 1 << 20;

/// Where an ordinary user can have no limit, that must be said.
fn is_refused(rig: &Rig) -> bool {
    let body =
        rig.acquire("trial", json!({ "memoryBytes": 64 * MEBIBYTE, "milliCpus": 500 })).json();
    let refused = body["error"] == "unsupported" && !geteuid().is_root();
    assert!(refused || body["error"].is_null(), "{body}");
    refused
}

#[test]
fn a_kill_for_memory_is_reported_as_that_and_the_sandbox_goes_on() {
    on_each(|mut rig| {
        rig.start(&[]);
        if is_refused(&rig) {
            return;
        }
        let lease = rig.lease("a", json!({ "memoryBytes": 64 * MEBIBYTE }));
        let take = |size| format!("dd if=/dev/zero of=/dev/null count=1 bs={size}M");
        lease.sh(&take(20));
        // As the command itself, and under a shell that outlives it.
        for script in [format!("exec {}", take(200)), format!("{} || exit 3", take(200))] {
            let ran = lease.run(&script, json!({}));
            assert!(ran.code() != Some(0) && ran.stderr.contains("out of memory"), "{ran:?}");
            assert!(ran.stderr.contains("64 MiB"), "{ran:?}");
        }
        assert_eq!(lease.run("kill -KILL $$", json!({})).stderr, "");
    });
}

#[test]
fn a_runner_that_is_killed_for_memory_ends_its_lease_with_that_cause() {
    on_each(|mut rig| {
        rig.start(&[]);
        if is_refused(&rig) {
            return;
        }
        overfill_runner(&rig.lease("a", json!({ "memoryBytes": 16 * MEBIBYTE })));
        let cause = rig.end_cause("a");
        assert!(cause.contains("memory"), "{cause}");
    });
}

/// As on a busy machine. Here it is bubblewrap that is held up, before it passes the exit on.
#[test]
fn a_runner_whose_exit_comes_long_after_its_kill_for_memory_has_that_cause_too() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    rig.start(&[]);
    if is_refused(&rig) {
        return;
    }
    let lease = rig.lease("a", json!({ "memoryBytes": 16 * MEBIBYTE }));
    let daemon = lease.leave_a_daemon();
    let bubblewrap = parent_of(runner_above(&daemon));
    kill_process(bubblewrap, Signal::STOP).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| overfill_runner(&lease));
        eventually("the runner is killed", || !is_sleeping(&daemon));
        std::thread::sleep(Duration::from_secs(3));
        kill_process(bubblewrap, Signal::CONT).unwrap();
    });
    let cause = rig.end_cause("a");
    assert!(cause.contains("memory"), "{cause}");
}

/// The runner keeps a detached command's output, and so becomes the largest process.
fn overfill_runner(lease: &Client) {
    let argv = ["head", "-c", "8000000", "/dev/zero"];
    let start = json!({ "argv": argv, "timeoutMs": 60_000, "detached": true }).to_string();
    for number in 0..8 {
        lease.send(&format!("PUT /commands/c{number}"), start.as_bytes());
    }
}

#[test]
fn cpu_and_processes_are_capped_by_the_kernel() {
    on_each(|mut rig| {
        rig.start(&[]);
        if is_refused(&rig) {
            return;
        }
        let lease = rig.lease("a", json!({ "milliCpus": 100 }));
        let spin = "cd /sys/fs/cgroup; until cat cpu.stat cpu/cpu.stat | grep -q 'nr_throttled [1-9]'; do :; done";
        lease.sh(spin);
        let read = "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us pids.max pids/pids.max | cut -d' ' -f1";
        assert_eq!(lease.sh(read), "10000\n4096\n");
        lease.sh("cd /sys/fs/cgroup; for f in pids.max pids/pids.max; do test ! -e $f || ! echo max > $f || exit; done");
    });
}

#[test]
fn no_control_group_is_left_even_by_a_keeper_that_is_killed() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    rig.start(&[]);
    if is_refused(&rig) {
        return;
    }
    let links = rig.sandbox_folders()[0].read_dir().unwrap();
    let groups: Vec<PathBuf> = links.filter_map(|it| it.unwrap().path().read_link().ok()).collect();
    assert!(!groups.is_empty() && groups.iter().all(|group| group.exists()));
    rig.at("trial").leave_a_daemon();
    kill_process(rig.keepers()[0], Signal::KILL).unwrap();
    rig.end_cause("trial");
    assert!(groups.iter().all(|group| !group.parent().unwrap().exists()), "{groups:?}");
}

#[test]
fn what_cannot_be_enforced_is_refused_with_the_reason() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    let folder = rig.folder("data");
    rig.flags = ["--isolation", "none"].map(String::from).into();
    rig.start(&["--allow-mount", &folder]);
    for spec in [
        json!({ "memoryBytes": 64 * MEBIBYTE }),
        json!({ "milliCpus": 500 }),
        json!({ "network": "private" }),
        json!({ "mounts": [{ "host": folder, "inside": "/data" }] }),
    ] {
        assert!(rig.refusal(spec).contains("another isolation than bubblewrap"));
    }
    assert!(rig.refusal(json!({ "memoryBytes": 512 })).contains("16 MiB"));
    assert!(rig.sandbox_folders().is_empty());
}

/// As when an engine only warns that it can't set a limit.
#[test]
fn a_runner_whose_limit_is_not_in_force_takes_no_command() {
    let Some(rig) = Rig::new(Backend::Bubblewrap) else { return };
    let mut runner = Command::new("bwrap");
    runner.args(["--ro-bind", "/", "/", "--unshare-all", "--proc", "/proc", "--dev", "/dev"]);
    runner.arg("--ro-bind").arg(rig.folder("groups")).arg("/sys/fs/cgroup");
    runner.arg(binary()).args(["runner", "--listen", "stdin"]).env(KEY_VARIABLE, "key");
    runner.env(SETUP_VARIABLE, r#"{"memoryBytes":100,"milliCpus":500}"#);
    for (memory, cpu, processes, complaint) in [
        ("max", "50000 100000", "9", "limit on memory"),
        ("101", "50000 100000", "9", "limit on memory"),
        ("100", "max 100000", "9", "limit on CPU"),
        ("100", "50000 100000", "max", "limit on processes"),
        ("100", "50000 100000", "9", "can't listen"),
    ] {
        for (name, value) in [("memory.max", memory), ("cpu.max", cpu), ("pids.max", processes)] {
            std::fs::write(rig.cli.path("groups").join(name), value).unwrap();
        }
        let said = Finished::from(runner.output().unwrap()).stderr;
        assert!(said.contains(complaint), "{said}");
    }
}
