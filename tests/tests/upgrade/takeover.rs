//! Sandboxes that a released bridge started, taken over by today's while their commands run.

use std::fs;

use end_to_end::raw::{Client, HOUR, each, now, pick, terms, text, unique};
use end_to_end::{Kind, eventually, is_alive};
use serde_json::json;

use crate::released;

/// All that the release showed of a lease, but for what a running command moves.
const SHOWN: &str = "id generation turn state endReason owner remoteCwd reusable keepAlive \
                     createdAt heldUntil expiresAt bridge/isolation";

fn carries_on(kind: Kind) {
    let Some(mut process) = released::start(kind, &[]) else { return };
    let bridge = Client::of(&process);
    let shared = bridge.acquire(json!({ "reusable": true }));
    let joiner = terms(json!({ "reusable": true, "held": true, "keepAlive": true }));
    bridge.put(&shared["id"], &joiner).ok();
    let internet = kind == Kind::Plain;
    let owner = json!({ "runId": "run", "agentId": "agent" });
    let timed =
        bridge.acquire(json!({ "expiresAt": now() + HOUR, "internet": internet, "owner": owner }));
    let leases = [&shared, &timed];
    let commands = leases.map(|lease| bridge.leave(lease, ""));
    let daemon = format!("sleep 600.{}", u128::from_str_radix(&unique(), 16).unwrap());
    bridge.sh(&timed, &format!("echo kept > note; setsid {daemon} &"));
    let before = leases.map(|lease| pick(&bridge.show(lease), SHOWN));

    process.restart();
    assert_eq!(leases.map(|lease| pick(&bridge.show(lease), SHOWN)), before);
    assert_eq!(bridge.live_leases(), 2);
    for (lease, command) in leases.into_iter().zip(&commands) {
        assert_eq!(each(&bridge.show(lease)["commands"], "id"), json!([command]));
        bridge.finish(lease, command);
    }
    assert_eq!(bridge.put(&shared["id"], &joiner).ok()["turn"], 1);
    assert!(bridge.renew(&shared, "").ok()["heldUntil"].is_u64());

    let (cli, there) = (process.cli(), format!("{}:", text(&timed["id"])));
    fs::write(cli.path("sent"), "sent\n").unwrap();
    cli.ok(&["cp", "sent", &there]);
    cli.ok(&["run", "--lease", text(&timed["id"]), "--", "sh", "-c", "cat note sent > both"]);
    cli.ok(&["cp", &format!("{there}both"), "both"]);
    assert_eq!(fs::read_to_string(cli.path("both")).unwrap(), "kept\nsent\n");

    assert!(is_alive(&daemon));
    bridge.destroy(&timed, "").ok();
    assert!(!is_alive(&daemon));
}

#[test]
fn a_released_sandbox_carries_on_under_the_local_bridge() {
    carries_on(Kind::Plain);
    carries_on(Kind::Isolated);
}

#[test]
fn a_released_container_carries_on_after_a_redeploy() {
    carries_on(Kind::Workerd);
}

#[test]
fn a_released_keeper_follows_the_deadline_that_todays_bridge_gave_it() {
    let Some(mut process) = released::start(Kind::Isolated, &[]) else { return };
    let bridge = Client::of(&process);
    let lease = bridge.acquire(json!({ "reusable": true }));
    process.restart();
    bridge.join(&lease, json!({ "expiresAt": now() + 4_000 }));
    process.restart_after(|folder| {
        let sandboxes = || fs::read_dir(folder.join("sandboxes")).unwrap().count();
        eventually("the keeper ends the sandbox", || sandboxes() == 0);
    });
    assert_eq!(bridge.ended(&lease)["endReason"], "expired");
}
