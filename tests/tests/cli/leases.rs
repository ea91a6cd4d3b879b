//! `lease …`, on the background bridge and on a named one.

use end_to_end::proxy::{Fault, Proxy};
use end_to_end::{Bridge, Cli, Kind, Worker, eventually, is_alive};
use serde_json::{Value, json};

fn acquire(cli: &Cli) -> String {
    cli.ok(&["lease", "acquire"]).trim().into()
}

fn ids(report: &Value) -> Vec<&str> {
    report["leases"].as_array().unwrap().iter().map(|lease| lease["id"].as_str().unwrap()).collect()
}

#[test]
fn a_lease_outlasts_invocations_and_its_bridge_goes_when_it_does() {
    let cli = Cli::default();
    let racers: Vec<_> = (0..4).map(|_| cli.command(&["lease", "list"]).spawn().unwrap()).collect();
    let id = &acquire(&cli);
    assert!(racers.into_iter().all(|racer| racer.wait_with_output().unwrap().status.success()));
    cli.ok(&["run", "--lease", id, "--", "sh", "-c", "echo kept > note"]);
    assert_eq!(cli.json(&["lease", "resume", id])["providerLeaseId"], **id);
    assert_eq!(cli.ok(&["run", "--lease", id, "--", "cat", "note"]), "kept\n");

    assert_eq!(cli.ok(&["lease", "release", id]), format!("{id} destroyed\n"));
    assert_eq!(
        cli.json(&["lease", "destroy", id]),
        json!({ "providerLeaseId": id, "state": "destroyed" })
    );
    let late = cli.run(&["run", "--lease", id, "--", "true"]);
    let lost = format!("error: lease lost: {id} has ended, because it was destroyed\n");
    assert!(late.code == Some(125) && late.stderr.starts_with(&lost), "{late:?}");
    assert_eq!(cli.run(&["lease", "resume", id]).code, Some(1));
    eventually("the background bridge exits", || !is_alive(cli.path("home").to_str().unwrap()));
}

#[test]
fn a_lease_id_that_is_a_path_is_refused() {
    let bridge = Bridge::plain();
    for action in ["show", "destroy", "resume"] {
        let finished = bridge.cli().run(&["--json", "lease", action, "../other"]);
        assert!(
            finished.code == Some(1) && finished.stderr.contains("is not a lease id"),
            "{finished:?}"
        );
        assert_eq!(
            serde_json::from_str::<Value>(&finished.stdout).unwrap()["error"]["code"],
            "invalid_request"
        );
    }
}

#[test]
fn a_ttl_ends_a_lease_and_the_register_says_why() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    let grant = cli.json(&["lease", "acquire", "--ttl", "4s"]);
    assert!(grant["expiresAt"].is_string());
    let id = grant["providerLeaseId"].as_str().unwrap();
    eventually("it ends", || cli.json(&["lease", "show", id])["state"] == "ended");
    assert!(
        cli.ok(&["lease", "list", "--all"]).contains("ended (expired)")
            && !cli.ok(&["lease", "list"]).contains(id)
    );
}

fn lists_and_collects(kind: Kind) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let cli = bridge.cli();
    let forgotten = acquire(&cli);
    let reusable = acquire(&Cli::with_config(
        &bridge.config(json!({ "reuseLease": true, "keepAlive": true })),
    ));
    let busy = cli.json(&["run", "--detach", "--", "sleep", "600"]);
    let busy_id = busy["providerLeaseId"].as_str().unwrap();
    let mut worker = Worker::start(bridge.config(json!({})));
    let held = worker.acquire()["providerLeaseId"].as_str().unwrap().to_owned();
    let mut all = [&forgotten, &reusable, busy_id, &held];
    all.sort();

    let first = cli.json(&["lease", "list", "--limit", "3"]);
    let second = cli.json(&["lease", "list", "--after", first["next"].as_str().unwrap()]);
    assert_eq!(
        ([ids(&first), ids(&second)].concat(), &second["next"]),
        (all.to_vec(), &Value::Null)
    );
    let table = cli.ok(&["lease", "list"]);
    assert_eq!(
        table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>(),
        ["ID", "OWNER", "STATE", "AGE", "IDLE", "DEADLINE", "COST", "ISOLATION"]
    );
    assert!(
        table.contains("environment/run")
            && table.contains("running (held)")
            && table.contains("running (kept)"),
        "{table}"
    );
    let command = &cli.json(&["lease", "show", busy_id])["commands"][0];
    assert_eq!(
        (&command["id"], &command["program"], &command["running"]),
        (&busy["commandId"], &json!("sleep"), &json!(true))
    );

    assert!(cli.ok(&["lease", "gc", "--yes"]).starts_with("nothing to destroy"));
    assert!(
        cli.ok(&["lease", "gc", "--idle", "0s"]).ends_with("would destroy 1; add --yes to do it\n")
    );
    assert_eq!(bridge.leases().len(), 4);
    assert_eq!(ids(&cli.json(&["lease", "gc", "--idle", "0s", "--yes"])), [&forgotten]);
    eventually("the register has caught up", || bridge.leases().len() == 3);
}

#[test]
fn list_pages_and_gc_takes_only_forgotten_leases_on_the_local_bridge() {
    lists_and_collects(Kind::Plain);
}

#[test]
fn list_pages_and_gc_takes_only_forgotten_leases_on_workerd() {
    lists_and_collects(Kind::Workerd);
}

#[test]
fn list_and_gc_ask_about_each_lease_without_waiting_for_the_one_before() {
    let bridge = Bridge::plain();
    let proxy = Proxy::start(&bridge.url);
    let cli = Cli::with_config(&bridge.config(json!({ "bridgeBaseUrl": proxy.url })));
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| _ = cli.ok(&["lease", "acquire", "--name", name]));
    for arguments in [&["lease", "list"][..], &["lease", "gc", "--idle", "0s", "--yes"]] {
        // The first lease gets no answer until the last has been asked about.
        let mut last_was_asked = false;
        proxy.plan(move |head| {
            last_was_asked |= head.contains("/leases/c ");
            let is_held_up = head.contains("/leases/a ") && !last_was_asked;
            if is_held_up { Fault::CutRequest(0) } else { Fault::None }
        });
        let finished = cli.run(&[&["--json"], arguments].concat());
        assert!(finished.code == Some(0) && !finished.stderr.contains("warning"), "{finished:?}");
        assert_eq!(ids(&serde_json::from_str(&finished.stdout).unwrap()), names);
    }
}

#[test]
fn a_bridge_needs_a_token_and_a_folder_of_its_own() {
    let cli = Cli::default();
    let bridge = Bridge::plain();
    let arguments = ["bridge", "--state-dir", bridge.folder().to_str().unwrap()];
    assert!(cli.run(&arguments).stderr.starts_with("error: BRIDGE_AUTH_TOKEN is not set"));
    let second = cli.command(&arguments).env("BRIDGE_AUTH_TOKEN", "other").output().unwrap();
    assert!(
        !second.status.success() && String::from_utf8_lossy(&second.stderr).contains(arguments[2])
    );
}
