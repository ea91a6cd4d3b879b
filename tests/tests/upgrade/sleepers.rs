//! A sleeper, met by the released plugin, which knows no such state.

use end_to_end::raw::{Client, text};
use end_to_end::{Bridge, Kind};
use host_harness::{Command, Environment, Scope, Tenure};
use serde_json::json;

use crate::released;

#[test]
fn the_released_plugin_lists_resumes_and_uses_a_sleeper() {
    let Some(provider) = released::plugin() else { return };
    assert!(!provider.exports("snapshots"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let process = Bridge::start(Kind::Plain, &[]).unwrap();
    let bridge = Client::of(&process);
    let old = Environment::new(&provider, &process.config(json!({})), Scope::default());
    let sleeper = bridge.acquire(json!({ "sleeps": true, "reusable": true }));
    bridge.sh(&sleeper, "echo kept > note");
    bridge.sleep(&sleeper).ok();

    let page = runtime.block_on(old.list(None, 10, false)).unwrap();
    assert_eq!(Vec::from_iter(page.entries.iter().map(|entry| &*entry.state)), ["running"]);
    let lease = runtime.block_on(old.find(text(&sleeper["id"]))).unwrap();
    assert!(bridge.is_asleep(&sleeper));

    let lease = runtime.block_on(old.resume(&lease, Tenure::Held)).unwrap().lease;
    assert!(!bridge.is_asleep(&sleeper));
    bridge.sleep(&sleeper).ok();
    let read = runtime.block_on(old.output(&lease, &Command::new(["cat", "note"]), b"")).unwrap();
    assert_eq!(read.stdout, b"kept\n");

    bridge.sleep(&sleeper).ok();
    runtime.block_on(old.destroy(&lease)).unwrap();
    assert_eq!(bridge.ended(&sleeper)["endReason"], "destroyed");
}
