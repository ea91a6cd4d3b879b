//! Leases that save their files, stop their sandboxes, and wake again.

use std::fs;

use end_to_end::raw::{Client, each, pick, terms, text, unique};
use end_to_end::{Kind, eventually, is_alive};
use serde_json::{Value, json};

use crate::bridges::{self, at_once};

on_both_bridges![
    a_sleeper_keeps_its_files_stays_asleep_when_looked_at_and_wakes_once_for_twenty,
    a_command_from_before_a_sleep_never_runs_again,
];
on_both_bridges![kind:
    sleepers_have_their_own_cap_and_outlast_their_bridge_with_their_variables,
];

fn a_sleeper_keeps_its_files_stays_asleep_when_looked_at_and_wakes_once_for_twenty(
    bridge: &Client,
) {
    let lease = bridge.acquire(json!({ "sleeps": true }));
    let daemon = format!("sleep 600.{}", u128::from_str_radix(&unique(), 16).unwrap());
    let files = "echo kept > note; chmod 750 note; ln -s note link; echo home > ~/.rc";
    bridge.sh(&lease, &format!("{files}; setsid {daemon} >/dev/null 2>&1 &"));
    eventually("the daemon runs", || is_alive(&daemon));
    let asleep = bridge.sleep(&lease).ok();
    assert_eq!(asleep["state"], "asleep");
    assert!(!is_alive(&daemon));

    assert_eq!(each(&bridge.get("/leases").ok()["leases"], "id"), json!([lease["id"]]));
    bridge.renew(&lease, "").ok();
    bridge.get("/usage").ok();
    bridge.sleep(&lease).ok();
    assert_eq!(pick(&bridge.show(&lease), "state deadline"), pick(&asleep, "state deadline"));
    eventually("it counts as no sandbox", || bridge.live_leases() == 0);

    at_once(20, |_| bridge.sh(&lease, "echo woke >> wakers"));
    let seen = bridge.sh(&lease, "cat link ~/.rc; stat -c %a note; wc -l < wakers");
    assert_eq!(seen, "kept\nhome\n750\n20\n");
    assert_eq!(pick(&bridge.show(&lease), "state spending/total/boots"), json!(["running", 2]));
    assert_eq!(bridge.live_leases(), 1);
}

fn a_command_from_before_a_sleep_never_runs_again(bridge: &Client) {
    let lease = bridge.acquire(json!({}));
    let repeat = || bridge.start(&lease, "once", "echo ran >> runs", false);
    repeat().ran().ok();
    for _ in 0..2 {
        bridge.sleep(&lease).ok();
        let read = bridge.on(&lease, "GET /commands/once/output?offset=0", Value::Null);
        read.refused(410, "command_expired");
        assert!(bridge.is_asleep(&lease));
        repeat().refused(410, "command_expired");
        assert_eq!(bridge.sh(&lease, "cat runs"), "ran\n");
    }
}

fn sleepers_have_their_own_cap_and_outlast_their_bridge_with_their_variables(kind: Kind) {
    let limits = [("MAX_LEASES", "1"), ("MAX_SLEEPERS", "1")];
    let Some((mut process, bridge)) = bridges::start(kind, &limits) else { return };
    let secret = unique();
    let first = bridge.acquire(json!({ "spec": { "env": { "KEY": secret } } }));
    bridge.sh(&first, "echo kept > note");
    bridge.sleep(&first).ok();
    let second = bridge.acquire(json!({}));
    process.restart();

    assert!(bridge.sleep(&second).refused(409, "lease_limit").contains("sleepers"));
    assert_eq!(bridge.sh(&second, "echo awake"), "awake\n");
    bridge.try_command(&first).refused(409, "lease_limit");
    bridge.put(&json!(unique()), &terms(json!({}))).refused(409, "lease_limit");
    bridge.destroy(&second, "").ok();
    assert_eq!(bridge.sh(&first, "cat note; echo $KEY"), format!("kept\n{secret}\n"));

    bridge.sleep(&first).ok();
    if kind != Kind::Workerd {
        let search = std::process::Command::new("grep")
            .args(["-rq", &secret])
            .arg(process.folder())
            .status();
        assert_eq!(search.unwrap().code(), Some(1));
        let vault = process.folder().join(format!("leases/{}.vault", text(&first["id"])));
        assert!(vault.exists());
        bridge.destroy(&first, "").ok();
        assert!(!vault.exists());
        assert_eq!(fs::read_dir(process.folder().join("sandboxes")).unwrap().count(), 0);
    }
}
