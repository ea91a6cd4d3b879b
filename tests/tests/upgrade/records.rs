//! A bridge that starts on the records of 236a8cc. Their sandboxes are gone, as after a restart
//! of the machine, which leaves the files of local ones.

use std::fs;
use std::net::TcpListener;

use bridge_wire::PREFIX;
use end_to_end::raw::{Client, each, number, pick, terms, text};
use end_to_end::{Bridge, Cli, Kind, eventually, is_alive};
use serde_json::{Value, json};

use crate::fixtures::{self, Fresh};

/// What no end of a lease changes.
const LASTING: &str = "id generation owner remoteCwd reusable keepAlive createdAt expiresAt";

/// `sleepers` are the leases whose files have outlasted their sandboxes.
fn opens_whole(bridge: &Client, fixture: &Fresh, sleepers: &[&str]) {
    let then = fixture.json("listed.json")["leases"].take();
    let list = || bridge.get("/leases?ended=true").ok()["leases"].take();
    assert_eq!(each(&list(), "id"), each(&then, "id"));
    for lease in then.as_array().unwrap().iter().filter(|it| it["state"] != "starting") {
        let expected = match sleepers.contains(&text(&lease["id"])) {
            true => json!(["asleep", null]),
            false => json!(["ended", lease["endReason"].as_str().unwrap_or("lost")]),
        };
        eventually("it has settled", || bridge.show(lease)["state"] == expected[0]);
        let listed =
            || list().as_array().unwrap().iter().find(|it| it["id"] == lease["id"]).cloned();
        for today in [bridge.show(lease), listed().unwrap()] {
            assert_eq!(pick(&today, LASTING), pick(lease, LASTING));
            // The latest activity may have been in memory only.
            let unsaved_ms =
                number(&lease["lastActiveAt"]).abs_diff(number(&today["lastActiveAt"]));
            assert!(unsaved_ms < 1_000, "{today}");
            assert_eq!(pick(&today, "state endReason"), expected, "{today}");
        }
    }
}

fn revives_no_generation(bridge: &Client) {
    let acquire = |id: &str, digit: char| {
        let generation = digit.to_string().repeat(32);
        bridge.put(&json!(id), &terms(json!({ "generation": generation, "reusable": true })))
    };
    for (id, over) in [("running", "1"), ("held", "234"), ("ended", "56"), ("overtaken", "8")] {
        for digit in over.chars() {
            acquire(id, digit).refused(410, "lease_lost");
        }
    }
    for (id, digit) in [("failed", '7'), ("starting", 'a'), ("held", 'c')] {
        assert_eq!(bridge.sh(&acquire(id, digit).ok(), "ls; echo empty"), "empty\n");
    }
    eventually("the lost leases have freed their slots", || bridge.live_leases() == 3);
}

#[test]
fn the_local_bridge_opens_a_released_state_folder() {
    let mut bridge = Bridge::plain();
    let fixture = Fresh::of("236a8cc/local");
    bridge.restart_after(|folder| fixture.restore_state(folder));
    let client = Client::of(&bridge);
    // The fixture has the files of no other sandbox.
    opens_whole(&client, &fixture, &["held"]);
    let held = client.show(&json!({ "id": "held" }));
    let woken = client.resume(&held, "", false).ok();
    assert_eq!(client.sh(&woken, "cat note"), "a day of work\n");
    client.destroy(&held, "").ok();

    revives_no_generation(&client);
    assert_eq!(fs::read_dir(bridge.folder().join("sandboxes")).unwrap().count(), 3);
    assert!(!bridge.folder().join("set-aside").exists());
}

#[test]
fn the_template_opens_released_durable_objects() {
    let Some(mut bridge) = Bridge::start(Kind::Workerd, &[]) else { return };
    let fixture = Fresh::of("236a8cc/cloudflare");
    fixtures::deploy_over(&mut bridge, &fixture.json("objects.json"));
    opens_whole(&Client::of(&bridge), &fixture, &[]);
    revives_no_generation(&Client::of(&bridge));
}

#[test]
fn the_background_bridge_comes_back_at_a_released_address_with_its_token() {
    let cli = Cli::default();
    let fixture = Fresh::of("236a8cc/local");
    let folder = cli.path("state");
    fixture.restore_state(&folder);
    // The fixture's own port may be anybody's on this machine.
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut address = fixture.json("state/background.json");
    address["url"] = format!("http://{free}").into();
    fs::write(folder.join("background.json"), address.to_string()).unwrap();

    let folder = folder.to_str().unwrap();
    let id = cli.ok(&["--state-dir", folder, "lease", "acquire"]);
    let token = Some(text(&address["token"]).into());
    let bridge = Client { url: text(&address["url"]).into(), prefix: PREFIX, token };
    let reason: Value = bridge.show(&json!({ "id": "idle" }))["endReason"].take();
    bridge.destroy(&bridge.show(&json!({ "id": id.trim() })), "").ok();
    assert_eq!(reason, "idle");
    eventually("the background bridge exits", || !is_alive(folder));
}
