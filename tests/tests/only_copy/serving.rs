//! An MCP server's sandboxes, which share a budget and a name with those before them.

use end_to_end::{Kind, eventually};
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::mcp::Session;

#[test]
fn a_fork_holds_up_no_other_sandbox() {
    let Some(desk) = Desk::on(Kind::Workerd) else { return };
    let bridge = desk.bridge.as_ref().unwrap();
    let mut session = Session::start(&desk, &[]);
    assert!(session.call("fork", json!({})).contains("fork-1"));
    let asked = || bridge.play("/snapshots")["asked"].take();
    let before = asked();
    bridge.play("/slow-snapshot?ms=600000");
    session.begin("fork", json!({}));
    eventually("the copy has begun", || asked() != before);
    let said = session.call("run", json!({ "command": "echo free", "sandbox": "fork-1" }));
    assert!(said.starts_with("free\n"), "{said}");
    bridge.play("/slow-snapshot?ms=0");
    session.leave();
}

#[test]
fn a_lease_counts_toward_the_budget_after_the_bridge_has_forgotten_it() {
    let Some(desk) = Desk::on(Kind::Workerd) else { return };
    let mut session = Session::start(&desk, &["--budget", "1"]);
    let id = || desk.listed("leases")[0]["id"].as_str().unwrap().to_owned();
    session.call("run", json!({ "command": "true" }));
    let first = id();
    session.call("destroy", json!({ "sandbox": "main" }));
    desk.bridge.as_ref().unwrap().play(&format!("/skip-time?ms=90000000&id={first}"));
    assert!(desk.sh(&format!("! hh lease show {first}")).contains("too long ago"));
    assert_eq!(session.call("run", json!({ "command": "true" })), "[exit code 0]");
    let second: Value =
        serde_json::from_str(&desk.ok(&["--json", "lease", "show", &id()])).unwrap();
    assert!(second["budget"]["usd"].as_f64().unwrap() < 1.0, "{second}");
    session.leave();
}

#[test]
fn a_named_sandbox_is_marked_as_release_0_2_marked_it_so_that_its_sleepers_are_taken_up() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("echo A=1 > variables; echo 'true ' > setup");
    let options = "--name dev --when-idle sleep --budget 1 --allow-host npm --mount /usr/share:/share \
                   --secret KEY=registry.npmjs.org --env-file variables --setup setup";
    let mut session = Session::start(&desk, &Vec::from_iter(options.split_whitespace()));
    session.call("run", json!({ "command": "true" }));
    assert_eq!(desk.listed("leases")[0]["owner"]["runId"], "mcp-df62dad910f4");
    session.leave();
}
