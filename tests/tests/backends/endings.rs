//! Why a sandbox stopped, and what is left afterwards.

use end_to_end::eventually;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::client::is_sleeping;
use crate::rig::{Backend, on_each, runner_above};

#[test]
fn a_lease_says_what_ended_its_runner_or_its_keeper_also_after_a_take_over() {
    on_each(|mut rig| {
        rig.start(&[]);
        for (id, of_keeper, signal, restarts, cause) in [
            ("a", false, Signal::KILL, false, "SIGKILL"),
            ("b", false, Signal::INT, true, "exited"),
            ("c", true, Signal::KILL, false, "keeper was killed by SIGKILL"),
            ("d", true, Signal::KILL, true, "keeper was killed"),
            ("e", true, Signal::TERM, false, "keeper was told to stop"),
        ] {
            let daemon = rig.lease(id, json!({})).leave_a_daemon();
            if restarts {
                rig.start(&[]);
            }
            let victim = if of_keeper { rig.keepers()[0] } else { runner_above(&daemon) };
            kill_process(victim, signal).unwrap();
            let said = rig.end_cause(id);
            assert!(said.contains(cause), "{id}: {said}");
            assert!(rig.sandbox_folders().is_empty());
            assert!(rig.backend == Backend::Bubblewrap || rig.containers() == 0);
            eventually("the daemon is gone", || !is_sleeping(&daemon));
        }
    });
}

#[test]
fn the_runners_log_is_kept_beside_the_sandbox() {
    on_each(|mut rig| {
        rig.start(&[]);
        rig.lease("a", json!({}))
            .start("doomed", "kill -SEGV $$", json!({}))
            .frames(|_| false, drop);
        let log = rig.sandbox_folders()[0].join("log");
        eventually("the command is logged", || {
            std::fs::read_to_string(&log).is_ok_and(|lines| lines.contains("SIGSEGV"))
        });
    });
}
