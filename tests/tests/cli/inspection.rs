//! Seeing what is going on: names, prefixes, `lease list`, `lease show`, `logs` and the bridge's log.

use end_to_end::{Bridge, Cli, Kind, eventually};
use serde_json::{Value, json};

fn detach(cli: &Cli, lease: &str, script: &str) -> String {
    let started = cli.json(&["run", "--lease", lease, "--detach", "--", "sh", "-c", script]);
    started["commandId"].as_str().unwrap().into()
}

fn command(cli: &Cli, lease: &str, id: &str) -> Value {
    let shown = cli.json(&["lease", "show", lease]);
    shown["commands"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap().clone()
}

#[test]
fn a_name_serves_wherever_an_id_does_and_is_never_given_twice() {
    let bridge = Bridge::plain();
    let cli = Cli::with_config(&bridge.config(json!({ "reuseLease": true, "keepAlive": true })));
    assert_eq!(cli.ok(&["lease", "acquire", "--name", "Dev_2"]), "Dev_2\n");
    cli.ok(&["run", "--lease", "Dev_2", "--", "sh", "-c", "echo kept > note"]);
    for again in [&["lease", "acquire", "--name", "Dev_2"][..], &["run", "--name", "Dev_2", "true"]]
    {
        let refused = cli.run(again).stderr;
        assert!(
            refused.contains("called Dev_2 already") && refused.contains("--lease"),
            "{refused}"
        );
    }
    assert_eq!(cli.run(&["lease", "destroy", "Dev"]).code, Some(1));
    cli.ok(&["cp", "Dev_2:note", "note"]);
    assert_eq!(std::fs::read_to_string(cli.path("note")).unwrap(), "kept\n");

    cli.ok(&["lease", "destroy", "Dev_2"]);
    assert_eq!(cli.ok(&["run", "--name", "Dev_2", "--", "ls"]), "");
    assert!(cli.run(&["lease", "acquire", "--name", "my box"]).stderr.contains("letters, digits"));
}

#[test]
fn the_start_of_an_id_serves_only_while_it_means_one_lease() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    let [first, second] = [(); 2].map(|()| cli.ok(&["lease", "acquire"]).trim().to_owned());
    let unclear = cli.run(&["lease", "destroy", "pc-"]);
    assert!(unclear.stderr.contains(&first) && unclear.stderr.contains(&second), "{unclear:?}");
    assert_eq!((unclear.code, bridge.leases().len()), (Some(1), 2));

    let start = &first[..first.len() - 1];
    for _ in 0..2 {
        assert_eq!(cli.ok(&["lease", "destroy", start]), format!("{first} destroyed\n"));
    }
    cli.ok(&["run", "--lease", "pc-", "--", "true"]);
    assert_eq!(cli.json(&["lease", "show", "pc-"])["id"], second);
}

fn destroys_several(kind: Kind) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let cli = bridge.cli();
    ["a", "b"].iter().for_each(|name| drop(cli.ok(&["lease", "acquire", "--name", name])));
    let mixed = cli.run(&["lease", "destroy", "a", "typo", "b"]);
    assert_eq!((mixed.code, &*mixed.stdout), (Some(1), "a destroyed\nb destroyed\n"));
    for said in ["never had a lease typo", "lease list", "--config"] {
        assert!(mixed.stderr.contains(said), "{mixed:?}");
    }
    let destroyed = |id| json!({ "providerLeaseId": id, "state": "destroyed" });
    assert_eq!(
        cli.json(&["lease", "destroy", "a", "b"]),
        json!({ "leases": [destroyed("a"), destroyed("b")] })
    );
    let alone = cli.run(&["--json", "lease", "destroy", "typo"]);
    assert_eq!(
        serde_json::from_str::<Value>(&alone.stdout).unwrap()["error"]["code"],
        "lease_lost"
    );
}

#[test]
fn destroy_takes_several_ids_and_names_one_that_the_local_bridge_never_had() {
    destroys_several(Kind::Plain);
}

#[test]
fn destroy_takes_several_ids_and_names_one_that_workerd_never_had() {
    destroys_several(Kind::Workerd);
}

fn shows_commands(kind: Kind) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let cli = bridge.cli();
    ["idle", "work"].iter().for_each(|name| drop(cli.ok(&["lease", "acquire", "--name", name])));
    let failed = detach(&cli, "work", "echo out; echo err >&2; exit 3");
    eventually("it has failed", || command(&cli, "work", &failed)["exitCode"] == 3);
    let logs = cli.run(&["logs", "work"]);
    assert_eq!((logs.code, &*logs.stdout, &*logs.stderr), (Some(0), "out\n", "err\n"));
    assert_eq!(cli.json(&["logs", "work"])["exitCode"], 3);

    let silent = detach(&cli, "work", "exec sleep 600");
    assert_eq!(cli.ok(&["logs", "work", &silent]), "");
    let chatty = detach(&cli, "work", "n=0; while n=$((n + 1)); do echo $n; sleep 0.01; done");
    eventually("it has written some", || cli.ok(&["logs", "work", &chatty]).starts_with("1\n2\n"));
    let listed = cli.json(&["lease", "list"]);
    assert_eq!([0, 1].map(|index| &listed["leases"][index]["busy"]), [false, true]);
    assert_eq!(cli.ok(&["lease", "list"]).matches("running (busy)").count(), 1);

    cli.ok(&["kill", "work", &chatty, "--signal", "KILL"]);
    eventually("it has ended", || command(&cli, "work", &chatty)["signal"] == "SIGKILL");
    let shown = cli.ok(&["lease", "show", "work"]);
    for state in ["exited 3, detached", "running, detached", "ended by SIGKILL"] {
        assert!(shown.contains(state), "{shown}");
    }
}

#[test]
fn logs_does_not_follow_and_listings_say_what_runs_on_the_local_bridge() {
    shows_commands(Kind::Plain);
}
