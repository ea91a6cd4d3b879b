//! A runner that dies, falls silent or refuses its key, and what the bridge then says.

use std::fs;

use end_to_end::raw::{Client, each, number, text, unique, wait_until};
use end_to_end::{Bridge, Kind, TOKEN, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::bridges;

on_both_bridges![kind:
    a_killed_runner_is_named_as_the_cause_among_the_leases_events,
    a_silent_runner_is_spared_for_five_minutes_past_its_idle_deadline,
    a_401_from_the_runner_is_never_passed_on,
];

/// The runner of a lease on a bridge that this test started.
fn runner_of(process: &Bridge, lease: &Value) -> Pid {
    let bridge = Client::of(process);
    let id = unique();
    bridge.start(lease, &id, &format!("cat; : {id}"), true);
    let read =
        |pid: u32, name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
    let parent =
        |pid: &u32| read(*pid, "stat").rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok();
    let mut family = Vec::new();
    eventually("the command runs", || {
        let all = fs::read_dir("/proc").unwrap().flatten();
        let mut all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_marked = |pid: &u32| read(*pid, "cmdline").contains(&id);
        let command =
            all.find(|pid| is_marked(pid) && !parent(pid).as_ref().is_some_and(is_marked));
        family = std::iter::successors(command, parent).collect();
        !family.is_empty()
    });
    bridge.finish(lease, &id);
    // Above a command are its supervisor, the nursery and the runner.
    assert!(family[4..].contains(&process.process_id()));
    Pid::from_raw(family[3] as i32).unwrap()
}

fn a_killed_runner_is_named_as_the_cause_among_the_leases_events(kind: Kind) {
    let Some((process, bridge)) = bridges::start(kind, &[]) else { return };
    let lease = bridge.acquire(json!({ "reusable": true, "held": true }));
    bridge.keep(&bridge.join(&lease, json!({})), "?holder=1", true).ok();
    assert_eq!(bridge.show(&lease)["endCause"], Value::Null);
    kill_process(runner_of(&process, &lease), Signal::KILL).unwrap();
    eventually("its slot is free", || bridge.live_leases() == 0);

    let ended = bridge.ended(&lease);
    assert_eq!(ended["endReason"], "lost");
    assert!(text(&ended["endCause"]).contains("SIGKILL"), "{ended:#}");
    assert!(bridge.try_command(&lease).refused(410, "lease_lost").contains("SIGKILL"));
    let kinds = each(&ended["events"], "kind");
    let mut later = kinds.as_array().unwrap().iter();
    let story = ["started", "joined", "released", "ended"];
    assert!(story.iter().all(|kind| later.any(|it| it == kind)), "{kinds}");
    let times = each(&ended["events"], "at");
    assert!(times.as_array().unwrap().is_sorted_by_key(number), "{times}");
    let events = ended["events"].to_string();
    assert!(events.contains("SIGKILL") && !events.contains(TOKEN), "{events}");
}

fn a_silent_runner_is_spared_for_five_minutes_past_its_idle_deadline(kind: Kind) {
    let Some((process, bridge)) = bridges::start(kind, &[]) else { return };
    let lease = bridge.acquire(json!({ "reusable": true }));
    let runner = runner_of(&process, &lease);
    let lease = bridge.join(&lease, json!({ "sleepAfterMs": 3_000 }));
    kill_process(runner, Signal::STOP).unwrap();
    if kind == Kind::Workerd {
        let skip = |ms: u64| process.play(&format!("/skip-time?ms={ms}&id={}", text(&lease["id"])));
        skip(280_000);
        assert_eq!(bridge.show(&lease)["state"], "running");
        eventually("its end is decided", || {
            skip(15_000);
            bridge.show(&lease)["state"] != "running"
        });
        assert!(number(&bridge.show(&lease)["now"]) < number(&lease["deadline"]) + 360_000);
    } else {
        // Its clock can't be moved, so this outwaits only a few unanswered questions.
        wait_until(number(&lease["deadline"]) + 17_000);
        assert_eq!(bridge.show(&lease)["state"], "running");
        kill_process(runner, Signal::CONT).unwrap();
    }
    assert_eq!(bridge.ended(&lease)["endReason"], "idle");
}

fn a_401_from_the_runner_is_never_passed_on(kind: Kind) {
    let Some((mut process, bridge)) = bridges::start(kind, &[]) else { return };
    let leases = [(); 4].map(|()| bridge.acquire(json!({})));
    if kind == Kind::Workerd {
        process.play("/change-key");
    } else {
        process.restart_after(|folder| {
            for sandbox in fs::read_dir(folder.join("sandboxes")).unwrap() {
                let path = sandbox.unwrap().path().join("runner.json");
                let mut saved: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
                saved["key"] = "another-key".into();
                fs::write(path, saved.to_string()).unwrap();
            }
        });
    }
    let body = json!({ "argv": ["true"], "timeoutMs": 1_000, "held": true, "stopCommands": true });
    for (lease, route) in leases.iter().zip(["PUT /commands/c", "POST /resume", "POST /keep"]) {
        bridge.on(lease, route, body.clone()).refused(410, "lease_lost");
        assert_eq!(bridge.ended(lease)["endReason"], "lost");
    }
    let exec = json!({ "providerLeaseId": leases[3]["id"], "command": "true" });
    bridge.v1().once("POST /exec", &exec).refused(409, "sandbox_state_lost");
}
