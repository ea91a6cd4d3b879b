//! Runs that share a sandbox, none of which may harm another.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use end_to_end::proxy::Fault;
use end_to_end::{Cli, Kind, PATIENCE, Worker, eventually, is_alive, overlay};
use serde_json::{Value, json};

use crate::rig::{DESTROY, RELEASE, RESUME, Rig, assert_says, id_of};

on_both_bridges!(
    a_release_that_is_retried_into_the_next_run_spares_its_command,
    a_cancel_ends_only_its_own_runs_commands,
    an_earlier_runs_destroy_waits_for_the_run_at_work,
    a_plain_release_stops_the_runs_commands_and_gives_a_receipt,
    a_run_that_wants_another_kind_of_sandbox_leaves_the_held_one_alone,
);

const UNTIL_GO: &str = "echo up; until [ -e go ]; do sleep 0.02; done; echo done";

fn reusing(kind: Kind, variables: &[(&str, &str)]) -> Option<Rig> {
    Rig::start(kind, variables, json!({ "reuseLease": true, "keepAlive": true }))
}

fn cancelling(lease: &Value) -> Value {
    overlay(Worker::naming(lease), json!({ "cancelActiveWork": true }))
}

/// Lets a call of [`UNTIL_GO`] end, and checks that nothing had ended it.
#[track_caller]
fn assert_finishes(rig: &mut Rig, lease: &Value, call: u64) {
    rig.run(lease, "touch go");
    let result = rig.finish(call);
    assert_eq!((&result["exitCode"], &result["stdout"]), (&json!(0), &json!("up\ndone\n")));
}

/// For as long as the result is true.
fn lose_replies_to_releases(rig: &Rig) -> Arc<AtomicBool> {
    let is_lost = Arc::new(AtomicBool::new(true));
    let loses = is_lost.clone();
    rig.proxy.plan(move |head| match head.contains("/keep") && loses.load(Ordering::Relaxed) {
        true => Fault::CutReply(0),
        false => Fault::None,
    });
    is_lost
}

fn a_release_that_is_retried_into_the_next_run_spares_its_command(kind: Kind) {
    let Some(mut rig) = reusing(kind, &[]) else { return };
    let first = rig.worker.acquire();
    let is_lost = lose_replies_to_releases(&rig);
    let release = rig.worker.send(RELEASE, cancelling(&first));
    eventually("a reply is lost", || rig.proxy.faults() > 0);
    let second = rig.worker.acquire();
    let call = rig.begin(&second, UNTIL_GO);
    is_lost.store(false, Ordering::Relaxed);
    assert_eq!(rig.worker.reply(release)["result"]["state"], "stopped");
    assert_eq!(rig.worker.call(RELEASE, cancelling(&first))["state"], "stopped");
    assert_finishes(&mut rig, &second, call);
}

fn a_cancel_ends_only_its_own_runs_commands(kind: Kind) {
    let Some(mut rig) = reusing(kind, &[]) else { return };
    let runs = [(); 3].map(|()| rig.worker.acquire());
    let calls = runs.each_ref().map(|lease| rig.begin(lease, UNTIL_GO));
    for cancelled in [2, 0] {
        assert_eq!(rig.worker.call(RELEASE, cancelling(&runs[cancelled]))["state"], "stopped");
        assert_eq!(rig.finish(calls[cancelled])["signal"], "SIGTERM");
    }
    assert_finishes(&mut rig, &runs[1], calls[1]);
}

fn an_earlier_runs_destroy_waits_for_the_run_at_work(kind: Kind) {
    let Some(mut rig) = reusing(kind, &[]) else { return };
    let first = rig.worker.acquire();
    rig.worker.call(RELEASE, Worker::naming(&first));
    let second = rig.worker.acquire();
    let call = rig.begin(&second, UNTIL_GO);
    assert_eq!(rig.worker.call(DESTROY, Worker::naming(&first))["state"], "stopped");
    assert_finishes(&mut rig, &second, call);
    assert_eq!(rig.worker.call(RELEASE, Worker::naming(&second))["state"], "destroyed");
    assert_eq!(rig.bridge.leases(), [""; 0]);

    let held = rig.worker.acquire();
    assert_eq!(rig.bridge.cli().json(&["lease", "destroy", id_of(&held)])["state"], "destroyed");
    assert_eq!(rig.bridge.leases(), [""; 0]);
}

fn a_plain_release_stops_the_runs_commands_and_gives_a_receipt(kind: Kind) {
    let Some(mut rig) = reusing(kind, &[]) else { return };
    let marker = format!("sleep 700.{}{}", std::process::id(), kind as u8);
    let mut lease = rig.worker.acquire();
    for files in ["x\n", "x\nx\n"] {
        rig.run(&lease, &format!("echo x >> file; setsid {marker} > /dev/null 2>&1 &"));
        eventually("the child runs", || is_alive(&marker));
        let receipt = json!({ "providerLeaseId": id_of(&lease), "state": "stopped" });
        assert_eq!(rig.worker.call(RELEASE, Worker::naming(&lease)), receipt);
        assert!(!is_alive(&marker));
        lease = rig.worker.call(RESUME, Worker::naming(&lease));
        assert_eq!(rig.run(&lease, "cat file")["stdout"], files);
    }
}

fn a_run_that_wants_another_kind_of_sandbox_leaves_the_held_one_alone(kind: Kind) {
    let Some(mut rig) = reusing(kind, &[]) else { return };
    let first = rig.worker.acquire();
    let call = rig.begin(&first, UNTIL_GO);
    rig.worker.config["instanceType"] = "standard-4".into();
    let second = rig.worker.acquire();
    assert_ne!(id_of(&second), id_of(&first));
    rig.await_log("gets a sandbox that is not kept");
    assert_eq!(rig.worker.call(RELEASE, Worker::naming(&second))["state"], "destroyed");
    assert_finishes(&mut rig, &first, call);
}

/// The holders that the worker renews from now on, once it has made `count` renewals.
fn renewed(rig: &Rig, count: usize) -> Vec<String> {
    let (tell, renewals) = mpsc::channel();
    rig.proxy.plan(move |head| {
        let holder = head.split_once("/renew?holder=").and_then(|it| it.1.split(' ').next());
        _ = holder.map(|holder| tell.send(holder.to_owned()));
        Fault::None
    });
    let mut holders: Vec<_> =
        (0..count).map(|_| renewals.recv_timeout(PATIENCE).unwrap()).collect();
    holders.sort();
    holders.dedup();
    holders
}

#[test]
fn each_hold_is_renewed_until_it_is_replaced_or_given_up_and_no_command_revives_it() {
    let mut rig = reusing(Kind::Plain, &[("LEASE_HOLD", "8s")]).unwrap();
    let [_kept, replaced, failed] = [(); 3].map(|()| rig.worker.acquire());
    rig.worker.call(RESUME, Worker::naming(&replaced));
    rig.proxy.strike("/keep", [Fault::page(404, &[], "Not found")]);
    rig.failure(RELEASE, Worker::naming(&failed));
    rig.await_log("was not ended");
    for lease in [&replaced, &failed] {
        assert_eq!(rig.run(lease, "true")["exitCode"], 0);
    }
    assert_eq!(renewed(&rig, 6), ["0", "3"]);
}

#[test]
fn a_channel_opens_only_where_it_is_plain_whose_it_is() {
    let mut rig = reusing(Kind::Plain, &[]).unwrap();
    let [first, second] = [(); 2].map(|()| rig.worker.acquire());
    let open = json!({ "hostRouteId": "r", "providerLeaseId": id_of(&first), "command": ["cat"] });
    assert_eq!(rig.worker.error("duplexChannelOpen", open.clone())["data"]["code"], "lease_shared");
    rig.worker.call(RELEASE, Worker::naming(&second));
    let ids = rig.worker.call("duplexChannelOpen", open);
    rig.worker.call(RELEASE, cancelling(&second));
    rig.worker.call("duplexChannelWrite", overlay(ids, json!({ "data": "aGk=" })));
    let is_news = |message: &Value| message["params"]["hostRouteId"] == "r";
    assert_eq!(rig.worker.take(is_news)["params"]["chunk"], "aGk=");
    rig.worker.call(RELEASE, Worker::naming(&first));
    assert_eq!(rig.worker.take(is_news)["method"], "duplexChannel.exit");
}

#[test]
fn a_release_by_hand_that_is_retried_into_the_next_run_spares_its_command() {
    let mut rig = reusing(Kind::Plain, &[]).unwrap();
    let first = rig.worker.acquire();
    let is_lost = lose_replies_to_releases(&rig);
    let cli = Cli::with_config(&rig.worker.config);
    let mut release = cli.command(&["lease", "release", id_of(&first), "--cancel-active-work"]);
    let release = release.spawn().unwrap();
    eventually("a reply is lost", || rig.proxy.faults() > 0);
    let second = rig.worker.acquire();
    let call = rig.begin(&second, UNTIL_GO);
    is_lost.store(false, Ordering::Relaxed);
    let said = String::from_utf8(release.wait_with_output().unwrap().stderr).unwrap();
    assert_says(&said, &["a run has taken it up"]);
    assert_finishes(&mut rig, &second, call);
}
