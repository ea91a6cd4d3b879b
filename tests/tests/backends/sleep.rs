//! A sandbox's files outlast it, whatever stops it and whatever it has left in them.

use end_to_end::eventually;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::client::is_sleeping;
use crate::rig::{Backend, Rig, on_each};
use crate::saving::{AWKWARD_FILES, DESCRIBE};

#[test]
fn files_come_back_whole_after_a_sleep_and_after_a_kill_of_everything() {
    on_each(|mut rig| {
        rig.become_ordinary();
        rig.start(&[]);
        let lease = rig.sleeper("a", json!({ "env": { "KEPT": "value" } }));
        lease.sh(AWKWARD_FILES);
        let before = lease.sh(DESCRIBE);
        let daemon = lease.leave_a_daemon();
        rig.sleep("a");
        assert!(rig.keepers().is_empty() && !is_sleeping(&daemon));
        rig.start(&[]);
        assert_eq!(rig.at("a").sh(DESCRIBE), before);

        // As in a restart of the machine, and then as at a deadline that no bridge is there for.
        for (signal, expected) in [(Signal::KILL, "value\n"), (Signal::TERM, "value\nvalue\n")] {
            let daemon = rig.at("a").leave_a_daemon();
            rig.at("a").sh("echo $KEPT >> /workspace/late");
            rig.kill();
            kill_process(rig.keepers()[0], signal).unwrap();
            eventually("all has ended", || rig.keepers().is_empty() && !is_sleeping(&daemon));
            rig.start(&[]);
            eventually("it sleeps", || rig.client().get("/leases/a").ok()["state"] == "asleep");
            assert_eq!(rig.at("a").sh("cat /workspace/late"), expected);
        }
        assert_eq!(rig.at("a").sh(DESCRIBE), before);
        assert!(
            rig.backend == Backend::Bubblewrap || rig.listed("images", "a", "{{.ID}}").is_empty()
        );
        rig.sleep("a");
        rig.destroy("a");
        assert!(rig.is_bare(&["a"]));
    });
}

#[test]
fn before_a_sleep_a_daemon_and_a_detached_command_get_term_and_time_to_finish() {
    on_each(|mut rig| {
        rig.start(&[]);
        let lease = rig.sleeper("a", json!({}));
        // It needs longer than a cancel would give it.
        let server = "trap 'sleep 3; echo $0 > /tmp/$0; exit' TERM; touch /tmp/$0; while :; do sleep 1; done";
        let more = json!({ "detached": true, "env": { "SERVER": server } });
        drop(lease.start("detached", r#"sh -c "$SERVER" detached"#, more.clone()));
        lease.run(r#"(setsid sh -c "$SERVER" daemon > /dev/null 2>&1 &)"#, more);
        lease.sh("until [ -e /tmp/daemon -a -e /tmp/detached ]; do sleep 0.1; done");
        rig.sleep("a");
        assert_eq!(lease.sh("cat /tmp/daemon /tmp/detached"), "daemon\ndetached\n");
        rig.destroy("a");
    });
}

#[test]
fn a_wake_follows_no_link_that_a_sandbox_has_put_where_a_mount_goes() {
    let Some(mut rig) = Rig::new(Backend::Bubblewrap) else { return };
    let shown = rig.folder("shown");
    let outside = rig.folder("outside");
    rig.become_ordinary();
    rig.start(&["--allow-mount", &shown]);
    let lease = rig.sleeper("a", json!({ "mounts": [{ "host": shown, "inside": "/mnt/shown" }] }));
    // Bubblewrap has this machine's files under that name while it makes the mounts.
    lease.sh(&format!(
        "set -e; mv /mnt /moved; ln -s /oldroot{outside} /mnt; mv /.evermore /ours; echo mine > /.evermore
        if [ -L /sbin ]; then rm /sbin; mkdir /sbin; fi; rm -r /var/tmp; ln -s {outside}/new /var/tmp; chmod 500 /"
    ));
    rig.sleep("a");
    let seen = lease.sh("cat /mnt/shown/name /.evermore.displaced-*; readlink /var/tmp");
    assert_eq!(seen, format!("shownmine\n{outside}/new\n"));
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 1);
    rig.destroy("a");
}

#[test]
fn a_wake_that_fails_loses_nothing_and_only_files_that_are_gone_lose_the_lease() {
    on_each(|mut rig| {
        let shown = rig.folder("shown");
        let other = rig.folder("other");
        rig.start(&["--allow-mount", &shown, "--allow-mount", &other]);
        let link = rig.cli.path("link");
        std::os::unix::fs::symlink(&shown, &link).unwrap();
        let lease = rig.sleeper("a", json!({ "mounts": [{ "host": link, "inside": "/shown" }] }));
        lease.sh("echo kept > /tmp/note");
        rig.sleep("a");
        std::fs::remove_file(&link).unwrap();
        let said = lease.start("early", "true", json!({})).text();
        assert!(said.contains("mount") && !said.contains("lease_lost"), "{said}");

        // A container's mounts are fixed, so this wake needs a new one.
        std::os::unix::fs::symlink(&other, &link).unwrap();
        assert_eq!(lease.sh("cat /tmp/note /shown/name"), "kept\nother");
        rig.sleep("a");
        match rig.backend {
            Backend::Docker => drop(rig.docker(&["rm", &rig.listed("ps", "a", "{{.ID}}")[0]])),
            Backend::Bubblewrap => {
                std::fs::remove_dir_all(rig.folder_of("a").join("root")).unwrap()
            }
        }
        lease.start("late", "true", json!({})).refused(410, "lease_lost");
        eventually("nothing is left", || rig.is_bare(&["a"]));
    });
}
