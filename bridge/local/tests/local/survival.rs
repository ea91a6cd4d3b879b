//! What outlasts a bridge's death or a full disk, and what does not.

use std::io::Write;

use rustix::process::{FlockType, Signal, fcntl_getlk, kill_process};
use serde_json::json;

use crate::client::wait_for;
use crate::fixture::{Setup, bubblewrap_works, wish};

crate::harness::tests![
    a_bridge_that_runs_until_empty_exits_by_itself,
    sandboxes_expire_and_clean_up_with_no_bridge,
    a_command_runs_on_through_a_kill_of_its_bridge,
    a_kill_at_any_moment_of_an_acquire_or_a_destroy_leaves_no_orphan,
    a_one_off_bridges_sandboxes_end_with_it,
    a_lease_that_a_private_bridge_leaves_is_a_sleeper_of_the_background_bridge,
    a_lease_that_saves_its_files_is_asleep_after_a_reboot_or_its_keepers_deadline,
    files_whose_record_is_missing_are_set_aside,
    a_state_folder_has_one_bridge_and_a_version,
    a_bridge_waits_for_a_lock_that_outlasts_a_killed_one,
    a_sandbox_that_fills_the_disk_is_stopped_and_harms_no_other,
];

fn a_bridge_that_runs_until_empty_exits_by_itself(setup: Setup) {
    let mut bridge = Setup { lifetime: "until-empty".into(), ..setup }.start();
    assert!(wait_for("its exit", || bridge.child.try_wait().unwrap()).success());
}

fn sandboxes_expire_and_clean_up_with_no_bridge(setup: Setup) {
    let setup = setup.lasting();
    let bridge = setup.start();
    let reusable = json!({ "reusable": true });
    let daemon = bridge.lease("idle", reusable.clone()).leave_a_daemon();
    bridge
        .lease("timed", reusable.clone())
        .start("a", "echo ready; sleep 600", json!({}))
        .until("ready");
    bridge.lease("busy", reusable).start("a", "echo ready; sleep 600", json!({})).until("ready");
    for id in ["busy", "idle"] {
        bridge.acquire(id, 2, json!({ "reusable": true, "sleepAfterMs": 1_000 })).ok();
    }
    let expires_at = bridge_local::now_ms() + 3_000;
    bridge.acquire("timed", 2, json!({ "reusable": true, "expiresAt": expires_at })).ok();
    bridge.kill();
    wait_for("two to end", || (setup.sandbox_count() == 1).then_some(()));
    let bridge = setup.start();
    assert_eq!([bridge.end_reason("idle"), bridge.end_reason("timed")], ["idle", "expired"]);
    assert!(bridge.at("busy", 1).get("/commands/a").ok()["exit"].is_null());
    bridge.destroy("busy", 1);
    setup.wait_until_nothing_is_left(&daemon);
}

fn a_command_runs_on_through_a_kill_of_its_bridge(setup: Setup) {
    let setup = setup.lasting();
    let bridge = setup.start();
    bridge
        .lease("a", json!({}))
        .start("c", "echo one; cat; exit 4", json!({ "stdinOpen": true }))
        .until("one\n");
    bridge.destroy("b", 1);
    bridge.kill();
    let bridge = setup.start();
    let lease = bridge.at("a", 1);
    lease.send("PUT /commands/c/stdin?offset=0&end=true", b"two").ok();
    let ran = lease.attach("c", 4);
    assert_eq!((&*ran.text(), ran.code()), ("two", Some(4)));
    bridge.acquire("b", 1, json!({})).refused(410, "lease_lost");
    bridge.destroy("a", 1);
    assert_eq!(setup.sandbox_count(), 0);
}

fn a_kill_at_any_moment_of_an_acquire_or_a_destroy_leaves_no_orphan(setup: Setup) {
    let setup = setup.lasting();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bridge = setup.start();
    for number in 1..=12 {
        let body = wish(number, json!({})).to_string();
        for destroys in [false, true] {
            let mut request = match destroys {
                false => bridge.current.open("PUT /leases/a", body.len()),
                true => bridge.at("a", number).open("DELETE ", body.len()),
            };
            request.write_all(body.as_bytes()).unwrap();
            // Chooses the moment of the kill; any moment must pass.
            std::thread::sleep(std::time::Duration::from_micros(rng.u64(..100 << (number % 9))));
            bridge.kill();
            bridge = setup.start();
            if destroys {
                bridge.destroy("a", number);
            } else {
                bridge.acquire("a", number, json!({})).ok();
                bridge.at("a", number).sh("true");
            }
            assert_eq!(setup.sandbox_count(), usize::from(!destroys));
        }
    }
}

fn a_one_off_bridges_sandboxes_end_with_it(setup: Setup) {
    let bridge = setup.start();
    let daemon = bridge.lease("a", json!({})).leave_a_daemon();
    drop(bridge);
    assert!(setup.sandbox_count() == 0 && !crate::client::is_sleeping(&daemon));
    let bridge = setup.start();
    let daemon = bridge.lease("b", json!({})).leave_a_daemon();
    bridge.kill();
    setup.wait_until_nothing_is_left(&daemon);
}

fn a_lease_that_a_private_bridge_leaves_is_a_sleeper_of_the_background_bridge(setup: Setup) {
    let terms = json!({ "saving": "always", "held": true, "spec": { "env": { "KEY": "kept" } } });
    let leave = |id: &str, is_killed: bool| {
        let private = setup.start();
        let lease = private.lease(id, terms.clone());
        lease.sh("echo work > ~/note");
        let daemon = lease.leave_a_daemon();
        if is_killed {
            private.kill()
        } else {
            drop(private)
        }
        wait_for("its processes to end", || (!crate::client::is_sleeping(&daemon)).then_some(()));
    };
    leave("closed", false);
    leave("killed", true);
    let background = Setup { lifetime: "until-empty".into(), ..setup.clone() }.start();
    let running = setup.start();
    running.lease("running", terms.clone());
    background.current.get("/leases").ok();
    leave("later", true);
    for id in ["later", "closed", "killed"] {
        let lease = background.current.get(&format!("/leases/{id}")).ok();
        assert_eq!((&lease["state"], &lease["holders"]), (&json!("asleep"), &json!([])), "{id}");
        assert_eq!(background.at(id, 1).sh("cat ~/note; echo $KEY"), "work\nkept\n");
        background.destroy(id, 1);
    }
    running.at("running", 1).sh("true");
    running.destroy("running", 1);
    drop(running);
    assert!(!setup.state_dir.join("private").exists());
}

fn a_lease_that_saves_its_files_is_asleep_after_a_reboot_or_its_keepers_deadline(setup: Setup) {
    let setup = setup.lasting();
    let bridge = setup.start();
    let ids = ["rebooted", "idle", "ends"];
    let daemons = ids.map(|id| {
        let lease = bridge.lease(id, json!({ "saving": "always", "reusable": true }));
        lease.sh("echo work > ~/note");
        lease.leave_a_daemon()
    });
    for (id, saving) in [("idle", "always"), ("ends", "unlessIdle")] {
        let terms = json!({ "saving": saving, "reusable": true, "sleepAfterMs": 1_000 });
        bridge.acquire(id, 2, terms).ok();
    }
    bridge.kill();
    let expiry = std::fs::File::open(setup.state_dir.join("sandboxes/rebooted.00000000/expiry"));
    let lock = fcntl_getlk(expiry.unwrap(), &FlockType::WriteLock.into()).unwrap();
    kill_process(lock.unwrap().pid.unwrap(), Signal::KILL).unwrap();
    wait_for("all to stop", || {
        (!daemons.iter().any(|it| crate::client::is_sleeping(it))).then_some(())
    });
    let bridge = setup.start();
    assert_eq!(bridge.end_reason("ends"), "idle");
    for id in ["rebooted", "idle"] {
        let state = || bridge.current.get(&format!("/leases/{id}")).ok()["state"].take();
        wait_for("its sleep", || (state() == "asleep").then_some(()));
        assert_eq!(bridge.at(id, 1).sh("cat ~/note"), "work\n");
        bridge.destroy(id, 1);
    }
}

fn files_whose_record_is_missing_are_set_aside(setup: Setup) {
    let setup = setup.lasting();
    let bridge = setup.start();
    bridge.lease("a", json!({ "saving": "always" })).sh("echo work > ~/note");
    bridge.kill();
    std::fs::remove_file(setup.state_dir.join("leases/a.json")).unwrap();
    drop(setup.start());
    let place = std::fs::read_dir(setup.state_dir.join("set-aside")).unwrap().next().unwrap();
    assert!(place.unwrap().path().join("a.00000000/root/home/sandbox/note").exists());
}

fn a_state_folder_has_one_bridge_and_a_version(setup: Setup) {
    let setup = setup.lasting();
    let bridge = setup.start();
    let record = setup.state_dir.join("leases/a.json");
    assert!(setup.try_start().err().unwrap().contains("another bridge"));
    drop(bridge);
    std::fs::write(&record, r#"{"version":4}"#).unwrap();
    assert!(setup.try_start().err().unwrap().contains("newer") && record.exists());
    std::fs::write(&record, r#"{"vers"#).unwrap();
    setup.start().lease("a", json!({})).sh("true");
}

fn a_bridge_waits_for_a_lock_that_outlasts_a_killed_one(setup: Setup) {
    let setup = setup.lasting();
    setup.start().kill();
    let path = setup.state_dir.join("lock");
    let mut lock = std::fs::File::create(&path).unwrap();
    lock.lock().unwrap();
    lock.write_all(b"x").unwrap();
    std::thread::scope(|scope| {
        let starting = scope.spawn(|| setup.start());
        // A bridge truncates the file just before it asks for the lock.
        wait_for("the bridge's first try", || (path.metadata().unwrap().len() == 0).then_some(()));
        lock.unlock().unwrap();
        starting.join().unwrap().lease("a", json!({})).sh("true");
    });
}

fn a_sandbox_that_fills_the_disk_is_stopped_and_harms_no_other(mut setup: Setup) {
    if !bubblewrap_works() {
        return println!("skipped: a small disk is made with bubblewrap");
    }
    let small =
        ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", "134217728", "--tmpfs"];
    setup.wrapper = small.into_iter().chain(setup.state_dir.to_str()).map(String::from).collect();
    std::fs::create_dir(&setup.state_dir).unwrap();
    let bridge = setup.start();
    let filler = bridge.lease("a", json!({}));
    let other = bridge.lease("b", json!({ "held": true }));
    filler.sh("while head -c 1M /dev/zero; do sleep 0.02; done > big 2> /dev/null &");
    let stopped =
        || Some(bridge.current.get("/leases/a").ok()).filter(|it| it["state"] != "running");
    let shown = wait_for("its stop", stopped).to_string();
    assert!(shown.contains("filling this machine's disk"), "{shown}");
    other.call("POST /renew", json!({})).ok();
    assert_eq!(other.sh("seq 1 400000").lines().count(), 400_000);
    bridge.destroy("a", 1);
    bridge.lease("c", json!({})).sh("echo fits > file");
    bridge.destroy("b", 1);
    bridge.destroy("c", 1);
}
