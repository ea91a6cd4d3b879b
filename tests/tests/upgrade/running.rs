//! A sandbox that was running when 07f904c was replaced. A process can't be stored, so each test
//! starts one of today's, and then swaps all that the bridge knows of it for what the release wrote.
//! Only the runner's key and the id of its boot are carried over.

use std::fs;

use end_to_end::raw::{self, Client, pick, terms, text};
use end_to_end::{Bridge, Kind};
use serde_json::{Value, json};

use crate::fixtures::{self, Fresh};
use crate::upgraded::fixture_for;

fn keeps_its_files(kind: Kind, upgrade: fn(&mut Bridge, &Fresh)) {
    let Some(mut process) = Bridge::start(kind, &[]) else { return };
    let bridge = Client::of(&process);
    let fixture = fixture_for(kind);
    let lease = fixture.listed("running");
    bridge.put(&lease["id"], &terms(json!({ "generation": lease["generation"] }))).ok();
    bridge.sh(&lease, "echo kept > note");
    let command = bridge.leave(&lease, "");

    upgrade(&mut process, &fixture);
    let shown = "state generation name owner spec createdAt";
    assert_eq!(pick(&bridge.show(&lease), shown), pick(&lease, shown));
    bridge.finish(&lease, &command);
    assert_eq!(bridge.sh(&lease, "cat note"), "kept\n");
    bridge.sleep(&lease).ok();
    // Only the release's vault has this variable.
    assert_eq!(bridge.sh(&lease, "cat note; echo $COLOUR"), "kept\ngreen\n");
    assert_eq!(bridge.show(&lease)["spec"]["network"], "private");
}

#[test]
fn the_local_bridge_takes_over_a_running_sandbox() {
    keeps_its_files(Kind::Isolated, |process, fixture| {
        process.restart_after(|folder| {
            let released = tempfile::tempdir().unwrap();
            fixture.restore_state(released.path());
            let generation = fixture.listed("running")["generation"].take();
            let sandbox = format!("sandboxes/running.{:.8}", text(&generation));
            let runner = format!("{sandbox}/runner.json");
            let [then, live]: [Value; 2] = [released.path(), folder].map(|state| {
                serde_json::from_slice(&fs::read(state.join(&runner)).unwrap()).unwrap()
            });
            for name in ["leases/running.json", &runner, &format!("{sandbox}/plan.json")] {
                let stored = fs::read_to_string(released.path().join(name)).unwrap();
                let stored = carry_over(stored, &then, &live, ["/key", "/bootId"]);
                fs::write(folder.join(name), stored).unwrap();
            }
            for name in ["leases/running.vault", "vault.key"] {
                fs::copy(released.path().join(name), folder.join(name)).unwrap();
            }
        });
    });
}

#[test]
fn the_template_takes_over_a_running_container() {
    keeps_its_files(Kind::Workerd, |process, fixture| {
        const OBJECT: &str = "/SANDBOX/running";
        fixtures::open_storage(process);
        let live = raw::request(&process.url, &format!("GET {OBJECT}"), None, Vec::new()).ok();
        let then = fixture.json("objects.json")[OBJECT].take();
        let places = ["/values/identity/runnerKey", "/values/state/lease/boot/id"];
        let stored: Value = carry_over(then.to_string(), &then, &live, places).parse().unwrap();
        fixtures::deploy_over(process, &json!({ OBJECT: stored }));
    });
}

/// Replaces what `then` has at each of those places with what `live` has there.
fn carry_over(stored: String, then: &Value, live: &Value, places: [&str; 2]) -> String {
    places.iter().fold(stored, |stored, place| {
        stored.replace(text(then.pointer(place).unwrap()), text(live.pointer(place).unwrap()))
    })
}
