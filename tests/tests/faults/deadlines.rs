//! Leases that stop by themselves, and leases that must not.

use std::sync::mpsc::channel;
use std::time::{Duration, SystemTime};

use end_to_end::proxy::Fault;
use end_to_end::{Kind, PATIENCE, TOKEN, Worker, is_alive};
use serde_json::json;

use crate::rig::{ACQUIRE, DESTROY, RELEASE, Rig, assert_lost, id_of};

on_both_bridges!(
    a_killed_workers_leases_sleep_unless_the_next_worker_takes_them_up,
    a_quiet_command_outlasts_every_idle_limit_but_not_an_expiry,
);

fn a_killed_workers_leases_sleep_unless_the_next_worker_takes_them_up(kind: Kind) {
    let Some(mut rig) = Rig::start(kind, &[("LEASE_HOLD", "8s")], json!({})) else { return };
    let taken_up = rig.worker.acquire();
    let marker = format!("sleep 601.{}{}", std::process::id(), kind as u8);
    let orphans = [false, true].map(|keep_alive| {
        rig.worker.config["keepAlive"] = keep_alive.into();
        let lease = rig.worker.acquire();
        rig.begin(&lease, &format!("echo up; {marker}"));
        lease
    });
    rig.worker = Worker::start(rig.worker.config.clone());
    assert_eq!(rig.run(&taken_up, "echo kept > file")["exitCode"], 0);
    assert_eq!(rig.bridge.leases().len(), 3);
    assert!(is_alive(&marker));

    for lease in &orphans {
        rig.await_sleep(lease);
    }
    assert!(!is_alive(&marker));
    // A hold that began with that one command would be over once a later lease's is.
    let later = Worker::start(rig.worker.config.clone()).acquire();
    rig.await_sleep(&later);
    assert_eq!(rig.show(&taken_up)["state"], "running");
    assert_eq!(rig.run(&taken_up, "cat file")["stdout"], "kept\n");
}

fn a_quiet_command_outlasts_every_idle_limit_but_not_an_expiry(kind: Kind) {
    let changes = json!({ "sleepAfter": "4s", "bridgeRequestTimeoutMs": 1000 });
    let Some(mut rig) = Rig::start(kind, &[("MAX_IDLE", "4s")], changes) else { return };
    let quiet = rig.worker.acquire();
    let quiet_call = rig.begin(&quiet, "echo up; sleep 9; echo done");

    let expiry =
        humantime::format_rfc3339_millis(SystemTime::now() + Duration::from_secs(8)).to_string();
    let expiring =
        rig.worker.call(ACQUIRE, json!({ "runId": "run", "requestedExpiresAt": expiry }));
    assert_eq!(expiring["expiresAt"], expiry);
    let expiring_call = rig.begin(&expiring, "echo up; sleep 600");

    rig.worker.config["reuseLease"] = true.into();
    rig.worker.config["keepAlive"] = true.into();
    let kept = rig.worker.acquire();
    assert_eq!(rig.worker.call(RELEASE, Worker::naming(&kept))["state"], "stopped");

    assert_eq!(rig.finish(quiet_call)["stdout"], "up\ndone\n");
    let cut_short = rig.finish(expiring_call);
    if cut_short["signal"].is_null() {
        assert_lost(&cut_short);
    }
    assert_eq!(rig.await_end(&expiring), "expired");
    rig.await_sleep(&quiet);
    rig.await_sleep(&kept);
}

#[test]
fn a_failed_release_of_an_earlier_lease_leaves_its_successor_renewed() {
    let reuse = json!({ "reuseLease": true, "keepAlive": true });
    let mut rig = Rig::start(Kind::Plain, &[("LEASE_HOLD", "8s")], reuse).unwrap();
    let old = rig.worker.acquire();
    rig.worker.call(DESTROY, Worker::naming(&old));
    assert_eq!(id_of(&rig.worker.acquire()), id_of(&old));
    rig.proxy.strike("/keep", [Fault::page(404, &[], "Not found")]);
    rig.failure(RELEASE, Worker::naming(&old));
    assert!(next_renewal(&rig).contains(id_of(&old)));
}

/// The head of a renewal that the worker begins from now on.
fn next_renewal(rig: &Rig) -> String {
    let (tell, renewals) = channel();
    rig.proxy.plan(move |head| {
        _ = head.contains("/renew").then(|| tell.send(head.to_owned()));
        Fault::None
    });
    // The first may have been on its way already.
    let [_, second] = [(); 2].map(|()| renewals.recv_timeout(PATIENCE).unwrap());
    second
}

#[test]
fn renewals_go_on_with_the_token_that_the_host_gave_last() {
    let variables = [("LEASE_HOLD", "8s"), ("BRIDGE_AUTH_TOKEN_NEXT", "the-next-token")];
    let mut rig = Rig::start(Kind::Plain, &variables, json!({})).unwrap();
    let lease = rig.worker.acquire();
    rig.worker.config["bridgeAuthToken"] = "the-next-token".into();
    rig.run(&lease, "true");
    let renewal = next_renewal(&rig);
    assert!(renewal.contains("bearer the-next-token") && !renewal.contains(TOKEN));
}
