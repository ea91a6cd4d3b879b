//! Requests that come while a sandbox is still starting.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use end_to_end::raw::{Client, HOUR, number, pick, terms, unique, wait_until};
use end_to_end::{Bridge, Kind};
use serde_json::{Value, json};
use tempfile::TempDir;

on_both_bridges![kind:
    another_kind_of_sandbox_waits_for_the_start_and_then_replaces_it,
    a_renewal_succeeds_and_a_hold_does_not_run_out,
];

/// A bridge whose sandboxes don't come up until they are let go.
struct Stalled {
    process: Bridge,
    /// For the local bridge: holds a `bwrap` that waits for the file `go`.
    gate: Option<TempDir>,
}

impl Stalled {
    fn start(kind: Kind, hold: &str) -> Option<Self> {
        if kind == Kind::Workerd {
            let process = Bridge::start(kind, &[("LEASE_HOLD", hold)])?;
            process.play(&format!("/slow-start?ms={HOUR}"));
            return Some(Self { process, gate: None });
        }
        let (gate, path) = (tempfile::tempdir().unwrap(), std::env::var("PATH").unwrap());
        let (folder, program) = (gate.path().display(), gate.path().join("bwrap"));
        let script = format!(
            "#!/bin/sh
            case \"$*\" in */sandboxes/*) until test -e '{folder}/go'; do sleep 0.05; done; esac
            exec \"$(PATH='{path}' command -v bwrap)\" \"$@\"\n"
        );
        fs::write(&program, script).unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{folder}:{path}");
        let process = Bridge::start(kind, &[("LEASE_HOLD", hold), ("PATH", &path)])?;
        Some(Self { process, gate: Some(gate) })
    }

    fn let_go(&self) {
        match &self.gate {
            Some(gate) => fs::write(gate.path().join("go"), "").unwrap(),
            None => drop(self.process.play("/slow-start?ms=0")),
        }
    }
}

/// Asks once for a lease, and is told to come back.
#[track_caller]
fn ask(bridge: &Client, id: &str, asked: &Value) -> Value {
    bridge.once(&format!("PUT /leases/{id}"), asked).refused(503, "starting");
    bridge.show(&json!({ "id": id }))
}

fn another_kind_of_sandbox_waits_for_the_start_and_then_replaces_it(kind: Kind) {
    let Some(stalled) = Stalled::start(kind, "15m") else { return };
    let (bridge, id) = (Client::of(&stalled.process), unique());
    let [small, large] = ["lite", "standard-4"]
        .map(|size| terms(json!({ "reusable": true, "spec": { "instanceType": size } })));
    ask(&bridge, &id, &small);
    let first = ask(&bridge, &id, &large);
    assert_eq!(pick(&first, "generation state"), json!([small["generation"], "starting"]));

    stalled.let_go();
    let second = bridge.put(&json!(id), &large).ok();
    assert_eq!(pick(&second, "generation state"), json!([large["generation"], "running"]));
    bridge.try_command(&first).refused(410, "lease_lost");
    assert_eq!(bridge.live_leases(), 1);
}

fn a_renewal_succeeds_and_a_hold_does_not_run_out(kind: Kind) {
    let Some(stalled) = Stalled::start(kind, "3s") else { return };
    let (bridge, id) = (Client::of(&stalled.process), unique());
    let asked = terms(json!({ "held": true }));
    let lease = ask(&bridge, &id, &asked);
    let renewed = bridge.once(&Client::under(&lease, "POST /renew"), &Value::Null).ok();
    assert_eq!(renewed["state"], "starting");
    wait_until(number(&renewed["now"]) + 3_500);
    assert_eq!(bridge.show(&lease)["state"], "starting");

    stalled.let_go();
    let started = bridge.put(&json!(id), &asked).ok();
    assert!(number(&started["heldUntil"]) > number(&started["now"]), "{started}");
    assert_eq!(bridge.ended(&lease)["endReason"], "abandoned");
}
