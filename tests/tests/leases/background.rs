//! When the background bridge exits, and what it finds again.

use std::fs::File;

use end_to_end::{Cli, eventually};

fn is_serving(cli: &Cli) -> bool {
    File::open(cli.path("home/.local/state/host-harness/serving.lock")).unwrap().try_lock().is_err()
}

#[test]
fn the_background_bridge_leaves_sleepers_and_snapshots_but_stays_for_a_preview() {
    let [visited, quiet] = [(); 2].map(|()| Cli::default());
    let mistyped = visited.command(&["lease", "list"]).env("MAX_SLEEP", "soon").output();
    assert!(!mistyped.unwrap().status.success());
    visited.ok(&["lease", "acquire", "--name", "a"]);
    visited.ok(&["expose", "a", "3000", "--ttl", "5m"]);
    visited.ok(&["lease", "sleep", "a"]);

    let mut acquire = quiet.command(&["lease", "acquire", "--name", "a"]);
    assert!(acquire.env("MAX_SLEEP", "90d").output().unwrap().status.success());
    quiet.ok(&["run", "--lease", "a", "--", "sh", "-c", "echo kept > note"]);
    quiet.ok(&["snapshot", "create", "a", "base"]);
    quiet.ok(&["lease", "sleep", "a"]);
    let deadline = || quiet.json(&["lease", "list"])["leases"][0]["deadline"].take();
    let before = deadline();
    eventually("the bridge with no preview exits", || !is_serving(&quiet));
    assert!(is_serving(&visited));
    visited.ok(&["lease", "destroy", "a"]);

    assert!(!before.is_null() && deadline() == before, "{before}");
    assert_eq!(quiet.ok(&["run", "--lease", "a", "--", "cat", "note"]), "kept\n");
    quiet.ok(&["lease", "destroy", "a"]);
    assert_eq!(quiet.ok(&["run", "--from", "base", "--", "cat", "note"]), "kept\n");
    // A plain run has a bridge of its own.
    quiet.ok(&["run", "--", "true"]);
    assert_eq!(quiet.json(&["usage"])["total"]["boots"], 4);
}
