//! The conformance suite and `doctor`, through the real component, on each of our bridges.

use end_to_end::{Bridge, Cli, Kind, TOKEN};
use serde_json::json;

fn conforms(kind: Kind, skipped: usize) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let report = bridge.cli().ok(&["conformance", "--transcript"]);
    assert!(report.ends_with(&format!(" passed, 0 failed, {skipped} skipped\n")), "{report}");
    assert!(report.contains("acquire LeaseRequest") && !report.contains(TOKEN));
    assert_eq!(bridge.leases(), [""; 0]);
}

#[test]
fn the_local_bridge_conforms_without_bubblewrap() {
    conforms(Kind::Plain, 1);
}

#[test]
fn the_local_bridge_conforms_under_bubblewrap() {
    conforms(Kind::Isolated, 0);
}

#[test]
fn the_template_conforms_on_workerd() {
    conforms(Kind::Workerd, 0);
}

#[test]
fn doctor_passes_with_no_config_and_leaves_nothing() {
    let cli = Cli::default();
    let report = cli.json(&["doctor"]);
    assert_eq!(
        (&report["ok"], &report["passed"], &report["skipped"]),
        (&json!(true), &json!(10), &json!(0)),
        "{report:#}"
    );
    assert_eq!(cli.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn doctor_stops_at_a_wrong_token_and_gives_the_fix() {
    let bridge = Bridge::plain();
    let finished =
        Cli::with_config(&bridge.config(json!({ "bridgeAuthToken": "wrong" }))).run(&["doctor"]);
    assert_eq!(finished.code, Some(1));
    let failure = finished.stdout.split_once("FAIL").unwrap().1;
    assert!(
        failure.contains("refused the token (401)")
            && failure.contains("fix: bridgeAuthToken must equal"),
        "{failure}"
    );
    assert!(finished.stdout.ends_with("2 passed, 1 failed, 7 skipped\n"));
}
