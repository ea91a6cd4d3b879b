//! Snapshots, forks and set-up scripts.

use std::collections::BTreeSet;

use end_to_end::raw::{Client, Reply, each, pick, terms, text, unique};
use end_to_end::{Kind, eventually};
use serde_json::{Value, json};

use crate::bridges::{self, at_once};

on_both_bridges![
    a_fork_has_the_files_and_variables_of_a_lease_that_runs_on_or_sleeps_on,
    twenty_acquires_run_a_set_up_script_once,
    a_set_up_script_that_fails_gives_its_last_output_and_keeps_nothing,
    a_set_up_script_fails_when_the_first_command_of_a_pipe_does,
];
on_both_bridges![kind: a_snapshot_is_its_companys_never_changes_and_outlasts_its_lease_and_bridge];

fn reference(lease: &Value) -> Value {
    json!({ "id": lease["id"], "generation": lease["generation"] })
}

fn acquire(bridge: &Client, company: &str, spec: Value) -> Reply {
    let owner = json!({ "companyId": company, "agentId": company });
    bridge.put(&json!(unique()), &terms(json!({ "owner": owner, "spec": spec })))
}

fn listed(bridge: &Client, company: &str) -> Value {
    bridge.get(&format!("/snapshots?company={company}")).ok()["snapshots"].take()
}

fn a_snapshot_is_its_companys_never_changes_and_outlasts_its_lease_and_bridge(kind: Kind) {
    let Some((mut process, bridge)) = bridges::start(kind, &[]) else { return };
    let lease = acquire(&bridge, "ours", json!({})).ok();
    bridge.sh(&lease, "echo first > note");
    let capture = |key: &str| {
        bridge.call(
            "PUT /snapshots/v1.0?company=ours",
            &json!({ "lease": reference(&lease), "key": key }),
        )
    };
    let key = unique();
    let made = capture(&key).ok();
    assert_eq!(pick(&made, "name state lease"), json!(["v1.0", "ready", lease["id"]]));
    bridge.sh(&lease, "echo second > note");
    assert_eq!(capture(&key).ok()["key"], made["key"]);
    assert!(capture(&unique()).refused(409, "name_taken").contains("v1.0"));
    bridge.destroy(&lease, "").ok();
    process.restart();

    let from = |company| acquire(&bridge, company, json!({ "snapshot": "v1.0" }));
    let delete = |company| {
        bridge.call(&format!("DELETE /snapshots/v1.0?company={company}"), &Value::Null).ok()["existed"].take()
    };
    from("theirs").refused(404, "unknown_snapshot");
    assert_eq!((listed(&bridge, "theirs"), delete("theirs")), (json!([]), json!(false)));
    assert_eq!(bridge.get("/snapshots").ok()["snapshots"], json!([]));
    assert_eq!(each(&listed(&bridge, "ours"), "name"), json!(["v1.0"]));
    let users = [(); 2].map(|()| {
        let user = from("ours").ok();
        assert_eq!(bridge.sh(&user, "cat note; echo mine >> note"), "first\n");
        user
    });

    assert_eq!([delete("ours"), delete("ours")], [true, false]);
    from("ours").refused(404, "unknown_snapshot");
    bridge.sleep(&users[0]).ok();
    assert_eq!(users.map(|user| bridge.sh(&user, "cat note")), ["first\nmine\n"; 2]);
}

fn a_fork_has_the_files_and_variables_of_a_lease_that_runs_on_or_sleeps_on(bridge: &Client) {
    let source = bridge.acquire(json!({ "spec": { "env": { "KEY": "value" } } }));
    let spec = json!({ "forkOf": reference(&source) });
    let fork = || bridge.put(&json!(unique()), &terms(json!({ "spec": spec })));
    bridge.start(&source, "write", "echo shared > note", false).ran().ok();
    let command = bridge.leave(&source, "");
    for fork in at_once(2, |_| fork().ok()) {
        // A command's id is spent only in the lease that ran it.
        let seen = bridge.start(&fork, "write", "cat note; echo $KEY | tee note", false);
        assert_eq!(seen.ran().ok(), "shared\nvalue\n");
    }
    bridge.finish(&source, &command);

    bridge.sleep(&source).ok();
    let of_sleeper = fork().ok();
    assert!(bridge.is_asleep(&source));
    bridge.destroy(&source, "").ok();
    assert_eq!(bridge.sh(&of_sleeper, "cat note"), "shared\n");
    fork().refused(410, "lease_lost");
}

fn twenty_acquires_run_a_set_up_script_once(bridge: &Client) {
    let company = unique();
    let spec = json!({ "setupScript": "cat /proc/sys/kernel/random/uuid >> built" });
    let built = BTreeSet::from_iter(at_once(20, |_| {
        let lease = acquire(bridge, &company, spec.clone()).ok();
        let built = bridge.sh(&lease, "cat built");
        bridge.destroy(&lease, "").ok();
        built
    }));
    assert_eq!(Vec::from_iter(built.iter().map(|text| text.lines().count())), [1]);
    eventually("the script's own sandbox has gone", || bridge.live_leases() == 0);
    assert_eq!(bridge.used_by(&company)["boots"], 21);
    let kept = listed(bridge, &company);
    assert!(text(&kept[0]["name"]).starts_with("setup-") && kept[1].is_null(), "{kept:#}");

    let changed = acquire(bridge, &company, json!({ "setupScript": "echo other >> built" })).ok();
    assert_eq!(bridge.sh(&changed, "cat built"), "other\n");
}

fn a_set_up_script_that_fails_gives_its_last_output_and_keeps_nothing(bridge: &Client) {
    let company = unique();
    let script = "seq 100000; echo no such $((6 * 7)) >&2; false; echo went on";
    let refusal = acquire(bridge, &company, json!({ "setupScript": script }));
    let message = refusal.refused(422, "setup_failed");
    assert!(message.contains("no such 42") && !message.contains("went on"), "{message}");
    assert_eq!(listed(bridge, &company), json!([]));
    eventually("no sandbox is left", || bridge.live_leases() == 0);
}

fn a_set_up_script_fails_when_the_first_command_of_a_pipe_does(bridge: &Client) {
    let busybox = std::path::Path::new("/usr/bin/busybox").exists();
    let lines = ["", "#!/bin/sh", "#!/usr/bin/env sh", "#!/bin/bash -u"];
    for line in lines.into_iter().chain(busybox.then_some("#!/usr/bin/busybox sh")) {
        let run =
            |script| acquire(bridge, "a", json!({ "setupScript": format!("{line}\n{script}") }));
        let message = run("(exit 22) | sh; echo went on").refused(422, "setup_failed");
        assert!(message.contains("exit code 22") && !message.contains("went on"), "{message}");
        assert_eq!(bridge.sh(&run("echo 'echo ran >note' | sh").ok(), "cat note"), "ran\n");
    }
}
