//! Sleep, forks, snapshots and set-up scripts, with a person's files going in and coming back.

use std::fs;

use end_to_end::{Bridge, Cli, Finished, eventually, signal};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::files::sh;
use crate::{read_until, refused, words};

/// The stdout of `run OPTIONS -- sh -ec SCRIPT`, which must succeed.
#[track_caller]
fn run(cli: &Cli, options: &str, script: &str) -> String {
    cli.ok(&[&["run"], &words(options)[..], &["--", "sh", "-ec", script]].concat())
}

fn state(cli: &Cli, id: &str) -> Value {
    cli.json(&["lease", "show", id])["state"].clone()
}

#[test]
fn a_sleeper_is_not_woken_by_a_look_and_it_and_its_forks_give_their_work_back() {
    let bridge = Bridge::plain();
    let cli = &bridge.cli();
    sh(cli, "git init -q repo; cd repo; for f in a b c; do echo 0 > $f; done");
    cli.ok(&words("lease acquire --name dev --when-idle sleep --budget 5"));
    run(cli, "--lease dev --sync repo", "echo 1 > a");
    let mut busy =
        cli.command(&words("run --lease dev -- sh -c")).arg("echo up; sleep 600").spawn().unwrap();
    read_until(&mut busy, "up\n");
    refused(cli, "lease sleep dev", "--force");
    assert_eq!(cli.ok(&words("lease sleep dev --force")), "dev asleep\n");
    assert!(!busy.wait().unwrap().success());

    let listed = cli.ok(&words("lease list"));
    assert!(listed.contains(" asleep ") && listed.contains(" in 13d 23h "), "{listed}");
    assert!(cli.ok(&words("lease gc --idle 0s --yes")).starts_with("nothing to destroy"));
    refused(cli, "logs dev", "is asleep");
    refused(cli, "kill dev any", "is asleep");
    let forks = cli.ok(&words("lease fork dev --count 2"));
    let [first, second] = forks.lines().collect::<Vec<_>>()[..] else { panic!("{forks}") };
    assert_eq!(state(cli, "dev"), "asleep");
    let shown = cli.json(&["lease", "show", second]);
    assert_eq!((&shown["whenIdle"], &shown["budget"]["usd"]), (&json!("sleep"), &json!(5.0)));

    // What is synced to the source later is no part of a fork, and so was not deleted there.
    sh(cli, "cd repo; echo mine | tee c > later");
    run(cli, &format!("--lease {first}"), "echo 2 > b");
    let patch = cli.ok(&["diff", first]);
    assert!(
        patch.contains("-0\n+1\n") && patch.contains("-0\n+2\n") && !patch.contains("mine"),
        "{patch}"
    );
    assert!(cli.ok(&words("diff dev")).ends_with("-0\n+1\n"));
    assert_eq!(state(cli, "dev"), "running");
    run(cli, "--lease dev --sync repo", "true");
    cli.ok(&words("lease destroy dev"));
    for fork in [first, second] {
        let mut pull = cli.command(&["run", "--lease", fork, "--pull", ".", "--", "true"]);
        let pulled = Finished::from(pull.current_dir(cli.path("repo")).output().unwrap());
        assert_eq!(pulled.code, Some(0), "{pulled:?}");
    }
    sh(cli, r#"cd repo; test "$(echo $(grep . *))" = "a:1 b:2 c:mine later:mine""#);
}

#[test]
fn with_no_config_a_snapshot_and_a_set_up_outlast_the_command_that_made_them() {
    let cli = &Cli::default();
    let kept = cli.run(&[
        "run",
        "--name",
        "base",
        "--when-idle",
        "sleep",
        "--",
        "sh",
        "-c",
        "echo old | tee a b",
    ]);
    assert!(kept.stderr.contains("`--lease base` wakes it"), "{kept:?}");
    assert_eq!(state(cli, "base"), "asleep");
    assert_eq!(cli.ok(&words("snapshot create base v1.0")), "v1.0\n");
    refused(cli, "snapshot create base v1.0", "v1.0");
    cli.ok(&words("lease destroy base"));
    assert_eq!(cli.json(&words("snapshot list"))["snapshots"][0]["state"], "ready");
    assert_eq!(cli.json(&words("snapshot list --company other")), json!({ "snapshots": [] }));
    refused(cli, "run --company other --from v1.0 true", "v1.0");
    refused(cli, "run --from v1.0 --sync . --dry-run", "--lease");

    // Nothing says that the snapshot's files are newer than the person's, so those stay.
    sh(cli, "git init -q repo; cd repo; echo mine | tee a > only");
    let mut pull = cli.command(&words("run --from v1.0 --pull . true"));
    let pulled = Finished::from(pull.current_dir(cli.path("repo")).output().unwrap());
    assert!(pulled.stderr.contains("clash: a "), "{pulled:?}");
    sh(cli, r#"cd repo; test "$(echo $(cat a a.sandbox b only))" = "mine old old mine"; rm b a.*"#);
    let synced = cli.run(&words("run --from v1.0 --sync repo ls"));
    assert!(synced.stdout == "a\nonly\n" && synced.stderr.contains("are saved in"), "{synced:?}");

    // The second is the first as a Windows editor saves it.
    let script = "cat b > made\nod -An -N8 -tx8 /dev/urandom >> made\n";
    fs::write(cli.path("setup.sh"), script).unwrap();
    fs::write(cli.path("windows.sh"), format!("\u{feff}{}", script.replace('\n', "\r\n"))).unwrap();
    let made = run(cli, "--from v1.0 --setup setup.sh", "cat made");
    assert!(made.starts_with("old\n "), "{made}");
    assert_eq!(run(cli, "--from v1.0 --setup windows.sh", "cat made"), made);
    fs::write(cli.path("bad.sh"), "echo broken $((6 * 7)); exit 3").unwrap();
    refused(cli, "lease acquire --setup bad.sh", "broken 42");

    assert_eq!(cli.ok(&words("snapshot delete v1.0")), "v1.0 deleted\n");
    refused(cli, "snapshot delete v1.0", "no snapshot called v1.0");
    assert_eq!(cli.json(&words("lease list"))["leases"], json!([]));
}

#[test]
fn forks_take_a_name_and_none_is_made_if_one_of_their_names_is_taken() {
    let bridge = Bridge::plain();
    let cli = &bridge.cli();
    cli.ok(&words("lease acquire --name dev"));
    run(cli, "--lease dev", "echo 1 > a");
    assert_eq!(cli.ok(&words("lease fork dev --name try-3")), "try-3\n");
    refused(cli, "lease fork dev --name try --count 3", "a lease called try-3 already");
    refused(cli, &format!("lease fork dev --name {} --count 2", "n".repeat(63)), "1 to 63");
    assert_eq!(cli.ok(&words("lease fork dev --name try --count 2")), "try-1\ntry-2\n");
    assert_eq!(run(cli, "--lease try-2", "cat a"), "1\n");
}

#[test]
fn a_lease_from_a_snapshot_diffs_and_pulls_by_the_record_of_that_very_snapshot() {
    let cli = &Cli::default();
    let pull = |options: &str| {
        let mut pull = cli.command(&words(&format!("run {options} --pull . true")));
        Finished::from(pull.current_dir(cli.path("repo")).output().unwrap())
    };
    let files_are = |expected: &str| {
        sh(cli, &format!(r#"cd repo; test "$(echo $(grep . *))" = "{expected}""#));
    };
    sh(cli, "git init -q repo; cd repo; for f in a b c gone; do echo 0 > $f; done");
    cli.ok(&words("lease acquire --name dev"));
    run(cli, "--lease dev --sync repo", "echo 1 > a; rm gone");
    cli.ok(&words("snapshot create dev work"));
    cli.ok(&words("lease destroy dev --force"));

    let idle = cli.run(&words("run --from work true"));
    assert_eq!((idle.code, &*idle.stderr), (Some(0), ""));
    let synced = cli.run(&words("run --from work --sync repo cat a"));
    assert!(synced.stdout == "0\n" && synced.stderr.contains("pulled: a, gone\n"), "{synced:?}");
    cli.ok(&words("lease acquire --name elsewhere --from work --cwd /workspace/other"));
    pull("--lease elsewhere");
    files_are("a:0 b:0 c:0 gone:0");

    cli.ok(&words("lease acquire --name next --from work"));
    run(cli, "--lease next", "rm b");
    let patch = cli.ok(&words("diff next"));
    assert!(patch.contains("-0\n+1\n") && patch.contains("deleted file"), "{patch}");
    assert_eq!(pull("--lease next").code, Some(0));
    files_are("a:1 c:0");

    cli.ok(&words("lease destroy elsewhere next --force"));
    let sync = "home/.local/state/host-harness/sync";
    sh(cli, &format!("cp -R {sync} earlier"));
    cli.ok(&words("snapshot delete work"));
    sh(cli, &format!("cd {sync}; test -z \"$(find leases snapshots -type f)\""));

    // The record stays if the snapshot expires, or is deleted from another machine.
    sh(cli, &format!("cp -R earlier/. {sync}"));
    cli.ok(&words("lease acquire --name dev"));
    cli.ok(&words("snapshot create dev work"));
    pull("--from work");
    files_are("a:1 c:0");
    cli.ok(&words("lease destroy dev"));
}

#[test]
fn an_interrupt_does_not_wait_for_a_set_up_script_and_leaves_no_lease() {
    let bridge = Bridge::plain();
    let cli = &bridge.cli();
    let [began, go] = ["began", "go"].map(|name| cli.path(name));
    let script = format!("echo run >> {began:?}; until [ -e {go:?} ]; do sleep 0.05; done");
    fs::write(cli.path("setup.sh"), script).unwrap();
    let mut waiting = cli.command(&words("lease acquire --setup setup.sh")).spawn().unwrap();
    eventually("the script runs", || began.exists());
    signal(&mut waiting, Signal::INT);
    let finished = Finished::from(waiting.wait_with_output().unwrap());
    assert_eq!((finished.code, &*finished.stdout), (Some(130), ""), "{finished:?}");

    fs::write(go, "").unwrap();
    run(cli, "--setup setup.sh", "true");
    eventually("no lease is left", || bridge.leases().is_empty());
    assert_eq!(fs::read_to_string(began).unwrap(), "run\n");
}
