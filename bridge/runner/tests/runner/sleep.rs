//! What lets a sandbox sleep and wake: its journal, marks and seals.

use std::io::{Read, Write};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::Runner;
use crate::client::{Reply, is_sleeping, marker, merged, wait_for};

const OURS: &str = "11111111111111111111111111111111";
const ANOTHER: &str = "22222222222222222222222222222222";

impl Runner {
    /// Returns the marks.
    fn prepare(&self, more: Value) -> Value {
        let usual = json!({ "generation": OURS, "journals": true, "lingers": false, "env": {} });
        self.call("POST /prepare", merged(usual, more)).ok()["marks"].take()
    }

    fn seal(&self, number: u64, stops: &str) -> Reply {
        let mark = format!("seal-{number}");
        let notice = "going to sleep";
        let seal = json!({ "number": number, "generation": OURS, "mark": mark, "stops": stops });
        self.call("POST /seal", merged(seal, json!({ "notice": notice })))
    }

    fn unseal(&self, number: u64) {
        self.call("POST /unseal", json!({ "number": number })).ok();
    }

    fn try_true(&self, id: &str) -> Reply {
        self.try_start(id, json!({ "argv": ["true"] }))
    }

    fn run_true(&self, id: &str) {
        assert_eq!(self.finish(id, self.try_true(id)).code(), Some(0));
    }
}

#[test]
fn an_id_never_runs_again_after_a_seal_or_a_crash_but_may_in_a_fork() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    assert_eq!(runner.prepare(json!({ "journals": false })), json!([]));
    runner.run_true("sealed");
    runner.call("POST /mark", json!({ "mark": "copy" })).ok();
    runner.seal(1, "nothing").ok();
    assert_eq!(runner.prepare(json!({})), json!([]), "only marks that were found prove a restore");
    drop(runner);

    let mut runner = Runner::in_folder(root.path());
    assert_eq!(runner.prepare(json!({})), json!(["copy", "seal-1"]));
    runner.run_true("crashed");
    runner.control("barred", "k", json!({ "action": "cancel" })).refused(404, "unknown_command");
    runner.signal(Signal::KILL);

    let runner = Runner::in_folder(root.path());
    runner.prepare(json!({}));
    for id in ["sealed", "crashed", "barred"] {
        assert!(runner.try_true(id).refused(410, "command_expired").contains("slept"));
        runner.get(&format!("/commands/{id}/output")).refused(410, "command_expired");
    }
    let fork = Runner::in_folder(root.path());
    assert_eq!(fork.prepare(json!({ "generation": ANOTHER })), json!(["copy", "seal-1"]));
    fork.run_true("sealed");
}

#[test]
fn prepared_variables_replace_earlier_ones_and_yield_to_a_commands_own() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    runner.prepare(json!({ "env": { "A": "old", "B": "old" } }));
    runner.prepare(json!({ "env": { "B": "new", "C": "new" } }));
    let ran = runner.run("echo $A,$B,$C", json!({ "env": { "C": "own" } }));
    assert_eq!(ran.text(), ",new,own\n");
}

#[test]
fn a_seal_stops_only_what_it_may_and_holds_until_it_is_lifted() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    let daemon = marker();
    runner.sh(&format!("(setsid sleep {daemon} &)"));
    wait_for("the daemon", || is_sleeping(&daemon).then_some(()));
    let script = "echo ready; exec sleep 600";
    runner.start("back", script, json!({ "detached": true })).until("ready");
    runner.seal(1, "nothing").refused(409, "lease_busy");
    let polite = "trap 'exit 0' TERM; echo ready; sleep 600 & wait";
    runner.start("front", polite, json!({})).until("ready");
    assert!(runner.seal(2, "background").refused(409, "lease_busy").contains("front"));
    assert!(runner.get("/commands/back").ok()["exit"].is_null() && is_sleeping(&daemon));

    runner.seal(3, "everything").ok();
    for id in ["back", "front"] {
        assert_eq!(runner.get(&format!("/commands/{id}")).ok()["exit"]["signal"], "SIGTERM");
        assert_eq!(runner.attach(id, 0).stderr, "going to sleep\n");
    }
    assert!(!is_sleeping(&daemon));
    runner.seal(3, "nothing").ok();
    runner.unseal(2);
    runner.try_true("later").refused(503, "unavailable");
    runner.send("POST /directories", br#"{"path":"/lost"}"#).refused(503, "unavailable");
    let cancel = br#"{"key":"k","action":"cancel"}"#;
    runner.send("POST /commands/later/control", cancel).refused(503, "unavailable");
    runner.unseal(4);
    runner.seal(4, "everything").refused(400, "invalid_request");
    runner.run_true("later");
}

#[test]
fn a_seal_waits_for_a_result_that_its_client_has_yet_to_collect() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    let stream = runner.start("a", "head -c 1000000 /dev/zero", json!({}));
    assert_eq!(stream.frames(|_| false, drop).code(), Some(0));
    runner.seal(1, "background").refused(409, "lease_busy");
    runner.call("POST /commands/a/ack", json!({ "offset": 1_000_000 })).ok();
    runner.seal(2, "nothing").ok();
}

#[test]
fn of_a_seal_and_a_start_that_race_exactly_one_wins() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    for number in 1..30 {
        let start = json!({ "argv": ["cat"], "stdinOpen": true, "timeoutMs": 600_000 });
        let seal = json!({ "number": number, "generation": OURS, "mark": "m", "stops": "nothing" });
        let mut requests =
            [(format!("PUT /commands/{number}"), start), ("POST /seal".into(), seal)];
        // They are sent back to back, in each order in turn.
        let turn = number as usize % 2;
        requests.rotate_left(turn);
        let mut streams = requests.map(|(route, body)| {
            let mut stream = runner.open(&route, body.to_string().len());
            stream.write_all(body.to_string().as_bytes()).unwrap();
            stream
        });
        streams.rotate_right(turn);
        let [started, sealed] = streams.map(|stream| {
            std::io::read_to_string(stream.take(12)).unwrap()[9..].parse::<u16>().unwrap()
        });
        assert!(matches!((started, sealed), (200, 409) | (503, 200)), "{started}, {sealed}");
        runner.call("POST /stop", json!({})).ok();
        runner.unseal(number);
    }
}

#[test]
fn a_full_disk_fails_a_seal_and_a_mark_but_no_command() {
    // The runner's user can write to nothing but a small /var/tmp.
    let wrapper = format!(
        "env --default-signal bwrap --unshare-user --uid 1000 --die-with-parent --ro-bind / / \
         --dev /dev --proc /proc --unshare-pid --size 65536 --tmpfs /var/tmp --ro-bind {0} {0}",
        crate::PROGRAM
    );
    let wrapper: Vec<_> = wrapper.split(' ').collect();
    if !crate::works(&wrapper) {
        return;
    }
    let runner = Runner::launch(&wrapper, &[]);
    runner.sh("! cat /dev/zero > /var/tmp/filler");
    runner.prepare(json!({}));
    runner.run_true("unrecorded");
    let refusal = runner.call("POST /mark", json!({ "mark": "m" })).refused(500, "internal_error");
    assert!(refusal.contains("No space left"), "{refusal}");
    runner.seal(1, "nothing").refused(500, "internal_error");
    runner.sh("rm /var/tmp/filler");
    runner.seal(2, "nothing").ok();
    runner.unseal(2);
    let journal =
        runner.sh("cd /var/tmp/.evermore-state; ls j*; head -1 j*; tail -n +2 j* | wc -c");
    let head = json!({ "version": 1, "generation": OURS, "marks": ["seal-2"] });
    assert_eq!(journal, format!("journal\n{head}\n32\n"), "four ids of 8 bytes");
}

#[test]
fn a_runner_that_lingers_outlasts_one_term_whether_that_comes_before_its_seal_or_after() {
    let root = tempfile::tempdir().unwrap();
    for is_sealed_first in [true, false] {
        let mut runner = Runner::in_folder(root.path());
        runner.prepare(json!({ "lingers": true }));
        assert!(runner.get("/status").ok()["stoppingMs"].is_null());
        if is_sealed_first {
            runner.seal(1, "everything").ok();
        }
        runner.signal(Signal::TERM);
        let stopping = || runner.get("/status").ok()["stoppingMs"].as_u64();
        wait_for("it to linger", || stopping().filter(|ms| *ms > 300));
        runner.seal(1, "everything").ok();
        runner.signal(Signal::TERM);
        assert!(wait_for("its exit", || runner.child.try_wait().unwrap()).success());
    }
}

#[test]
fn cpu_time_counts_orphans_while_they_run_and_after_they_have_ended() {
    let runner = Runner::new();
    let used = || runner.get("/status").ok()["cpuMs"].as_u64().unwrap();
    for round in 1..=2 {
        // The second passes its mark only if the first one's time is still counted.
        runner.sh("(setsid sh -c 'ulimit -t 1; while :; do :; done' &)");
        wait_for("the orphan's time", || (used() >= round * 700).then_some(()));
        runner.call("POST /stop", json!({})).ok();
    }
}
