//! Seeing what is going on: names, prefixes, `lease list`, `lease show`, `logs` and the bridge's log.

use std::io::Read;

use end_to_end::{Bridge, Cli, Kind, TOKEN, eventually, has_bubblewrap, signal};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::read_until;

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

#[test]
fn a_component_of_another_version_is_refused_with_the_fix() {
    let cli = Cli::default();
    let mut wasm = host_harness::Provider::WASM.to_vec();
    let name = b"sandbox-provider/configuration@0.3";
    for at in 0..wasm.len() {
        if wasm[at..].starts_with(name) {
            wasm[at + name.len() - 1] = b'2';
        }
    }
    std::fs::write(cli.path("older.wasm"), wasm).unwrap();
    let refused = cli.run(&["--component", "older.wasm", "manifest"]);
    assert!(refused.stderr.contains("of another version than this host"), "{refused:?}");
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

#[test]
fn logs_does_not_follow_and_listings_say_what_runs_on_workerd() {
    shows_commands(Kind::Workerd);
}

#[test]
fn show_gives_holders_and_events_and_why_a_lease_ended_and_the_log_has_them_too() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    cli.ok(&["lease", "acquire", "--name", "doomed"]);
    let live = cli.json(&["lease", "show", "doomed"]);
    assert_eq!((&live["name"], &live["holders"][0]["runId"]), (&json!("doomed"), &json!("cli")));
    // The runner is the sandbox's first process, and exits on a second TERM.
    cli.run(&["run", "--lease", "doomed", "--", "sh", "-c", "while kill 1; do sleep 0.1; done"]);
    eventually("it sleeps", || cli.json(&["lease", "show", "doomed"])["state"] == "asleep");
    cli.ok(&["lease", "destroy", "--force", "doomed"]);

    let ended = cli.json(&["lease", "show", "doomed"]);
    let text = cli.ok(&["lease", "show", "doomed"]);
    assert!(text.contains("the runner exited") && text.contains("ended (destroyed)"), "{text}");
    let state = cli.path("home/.local/state/host-harness");
    let log = std::fs::read_to_string(state.join("background.log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events = ended["events"].as_array().unwrap();
    assert!(events.len() >= 2, "{ended}");
    for message in events.iter().map(|event| &event["message"]) {
        assert!(text.contains(message.as_str().unwrap()), "{text}");
        assert!(lines.iter().any(|line| line["message"] == *message), "{message}: {log}");
    }
    let address: Value =
        serde_json::from_slice(&std::fs::read(state.join("background.json")).unwrap()).unwrap();
    assert!(!log.contains(address["token"].as_str().unwrap()));
}

#[test]
fn a_bridge_in_the_foreground_logs_json_lines_on_stderr_and_outlasts_a_reader_that_stalls() {
    let cli = Cli::default();
    let (mut log, writer) = std::io::pipe().unwrap();
    rustix::pipe::fcntl_setpipe_size(&writer, 4096).unwrap();
    let mut bridge = cli.command(&["bridge", "--isolation", "none"]);
    let mut server = bridge.env("BRIDGE_AUTH_TOKEN", TOKEN).stderr(writer).spawn().unwrap();
    drop(bridge);
    let url = read_until(&mut server, "\n").replace("listening on ", "");
    let client = Cli::with_config(&json!({ "bridgeBaseUrl": url, "bridgeAuthToken": TOKEN }));
    let mut warning = [0; 4096];
    assert!(log.read(&mut warning).unwrap() > 0);
    (0..12).for_each(|_| drop(client.ok(&["run", "--name", "logged", "--", "true"])));
    signal(&mut server, Signal::TERM);
    assert!(server.wait().unwrap().success());

    let log = std::io::read_to_string(log).unwrap();
    let first: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    assert!(first["timestamp"].is_string() && first["lease"] == "logged", "{first}");
    assert!(!log.contains(TOKEN));
}
