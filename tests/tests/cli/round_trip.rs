//! A working tree goes in and the sandbox's work comes back, through the real binary and bridges.

use std::fs;

use end_to_end::{Bridge, Cli, Finished, Kind, signal};
use rustix::process::Signal;

use crate::files::sh;
use crate::read_until;

fn acquire(cli: &Cli) -> String {
    cli.ok(&["lease", "acquire"]).trim().into()
}

/// `run --lease LEASE FLAGS -- sh -ec SCRIPT`, in the folder `repo`.
fn command(cli: &Cli, lease: &str, flags: &[&str], script: &str) -> std::process::Command {
    let mut run =
        cli.command(&[&["run", "--lease", lease], flags, &["--", "sh", "-ec", script]].concat());
    run.current_dir(cli.path("repo"));
    run
}

fn run(cli: &Cli, lease: &str, flags: &[&str], script: &str) -> Finished {
    command(cli, lease, flags, script).output().unwrap().into()
}

fn merges_without_loss(kind: Kind) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let cli = &bridge.cli();
    let lease = &acquire(cli);
    sh(
        cli,
        "git init -q repo; cd repo; for f in mine theirs both gone; do echo 0 > $f; done; cp .git/HEAD ../HEAD",
    );
    let work = "echo 1 | tee theirs both new; rm gone; mkdir -p .git/hooks; echo x | tee .git/HEAD .git/hooks/pre-commit; echo ready; read go";
    let mut both_ways = command(cli, lease, &["--sync", ".", "--pull", "."], work);
    let mut running = both_ways.stdin(std::process::Stdio::piped()).spawn().unwrap();
    read_until(&mut running, "ready\n");
    sh(cli, "cd repo; echo 2 | tee mine both");
    std::io::Write::write_all(running.stdin.as_mut().unwrap(), b"\n").unwrap();
    let finished = Finished::from(running.wait_with_output().unwrap());
    assert_eq!(finished.code, Some(125), "{finished:?}");
    assert_eq!(
        finished.stderr.split_once(" /").unwrap().0,
        "note: left out .git: nothing is written into a .git unless you name it
clash: both changed on both sides; yours stays, and the sandbox's version is in both.sandbox
  hint: take what you want from each copy, then delete it
added: new
replaced: theirs
deleted: gone
pulled: 1 added, 1 updated, 1 deleted, 1 clashed; earlier versions are in"
    );
    sh(
        cli,
        r#"cd repo; test "$(echo $(grep . *))" = "both:2 both.sandbox:1 mine:2 new:1 theirs:1"; cmp .git/HEAD ../HEAD; test ! -e .git/hooks/pre-commit; rm both.sandbox"#,
    );

    // The record outlasts the process that made it.
    assert_eq!(run(cli, lease, &["--pull", "n*"], "echo 3 | tee new theirs").code, Some(0));
    sh(cli, "cd repo; grep 3 new; grep 1 theirs");
    let planned = run(cli, lease, &["--sync", ".", "--dry-run"], "touch ran");
    assert_eq!(planned.stdout, "update both\nupdate mine\nupdate theirs\n");
    assert!(planned.stderr.contains("never pulled: theirs\n"), "{planned:?}");
    let synced = run(cli, lease, &["--sync", "."], "test ! -e ran; cat theirs");
    assert_eq!((synced.code, &*synced.stdout), (Some(0), "1\n"));
    let saved = synced.stderr.split_once("are saved in ").unwrap().1.lines().next().unwrap();
    assert_eq!(fs::read_to_string(format!("{saved}/theirs")).unwrap(), "3\n");

    let records =
        || cli.path("home/.local/state/host-harness/sync/leases").read_dir().unwrap().count();
    assert_eq!(records(), 1);
    cli.ok(&["lease", "destroy", lease]);
    assert_eq!(records(), 0);
}

#[test]
fn a_pull_merges_without_loss_on_the_local_bridge() {
    merges_without_loss(Kind::Plain);
}

#[test]
fn a_pull_merges_without_loss_on_workerd() {
    merges_without_loss(Kind::Workerd);
}

#[test]
fn a_dry_run_without_a_lease_lists_what_would_be_sent() {
    let cli = Cli::default();
    sh(&cli, "git init -q repo; cd repo; echo secret > .gitignore; touch secret 'a\nb'");
    assert_eq!(cli.ok(&["run", "--sync", "repo", "--dry-run"]), "add .gitignore\nadd \"a\\nb\"\n");
    assert_eq!(cli.json(&["run", "--sync", "repo", "--dry-run"])["added"][0], ".gitignore");
}

#[test]
fn a_missing_path_is_named_before_the_hint() {
    let bridge = Bridge::plain();
    let cli = &bridge.cli();
    let source = format!("{}:nope", acquire(cli));
    for arguments in [&["run", "--pull", "nope", "--", "true"][..], &["cp", &source, "."]] {
        let said = cli.run(arguments).stderr;
        let [.., cause, hint] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
        assert!(cause.starts_with("error: ") && cause.contains("nope"), "{said}");
        assert!(hint.starts_with("  hint: check the path"), "{said}");
    }
}

#[test]
fn two_syncs_at_once_both_see_the_whole_tree() {
    let bridge = Bridge::plain();
    // With a state folder each, only the sandbox can make them take turns.
    let cli = &bridge.cli();
    let other = &bridge.cli();
    let lease = &acquire(cli);
    sh(cli, "for n in $(seq 40); do mkdir -p repo/$n; (cd repo/$n; seq 100 | split -l 1); done");
    let repo = cli.path("repo").display().to_string();
    let count =
        ["run", "--lease", lease, "--sync", &repo, "--", "sh", "-c", "find . -type f | wc -l"];
    for child in [cli, other].map(|cli| cli.command(&count).spawn().unwrap()) {
        let finished = Finished::from(child.wait_with_output().unwrap());
        assert_eq!(
            (finished.code, finished.stdout.trim(), &*finished.stderr),
            (Some(0), "4000", "")
        );
    }
}

#[test]
fn an_interrupted_copy_cleans_up_at_both_ends() {
    let bridge = Bridge::plain();
    let cli = &bridge.cli();
    let lease = &acquire(cli);
    let has_begun = "until ls .evermore-*.part 2>&1; do sleep 0.01; done";
    let interrupt = |arguments: &[&str], wait: &dyn Fn()| {
        let mut copy = cli.command(arguments).spawn().unwrap();
        wait();
        signal(&mut copy, Signal::INT);
        assert_eq!(copy.wait().unwrap().code(), Some(130));
        assert_eq!(cli.json(&["lease", "show", lease])["commands"].as_array().unwrap().len(), 0);
    };
    // By way of the links, these 20 MiB are sent a hundred times.
    let make = "mkdir -p few big/d; head -c 20M /dev/zero | split -b 1M - few/
        for name in $(seq 100); do ln -s ../../few big/d/$name; done";
    sh(cli, &format!("mkdir repo; {make}"));
    let there = format!("{lease}:");
    interrupt(&["cp", "-L", "big/.", &there], &|| drop(run(cli, lease, &[], has_begun)));
    assert_eq!(run(cli, lease, &[], &format!("ls -A; {make}")).stdout, "");
    interrupt(&["cp", "-L", &format!("{lease}:big/."), "repo"], &|| {
        sh(cli, &format!("cd repo; ({has_begun}) > /dev/null"))
    });
    assert_eq!(cli.path("repo").read_dir().unwrap().count(), 0);
}

#[test]
fn cp_goes_between_leases_and_says_which_git_folders_stay_behind() {
    let bridge = Bridge::plain();
    let cli = &bridge.cli();
    let first = &acquire(cli);
    let second = &acquire(cli);
    sh(cli, "mkdir repo");
    run(cli, first, &[], "mkdir -p tree/.git; echo 1 | tee tree/f tree/.git/HEAD");
    assert_eq!(
        cli.ok(&["cp", &format!("{first}:tree"), &format!("{second}:copy")]),
        "copied 2 files, 4 B\n"
    );
    let out = cli.run(&["cp", &format!("{second}:copy/."), "repo"]);
    assert!(out.code == Some(0) && out.stderr.contains("left out copy/.git:"), "{out:?}");
    sh(cli, "test \"$(ls -A repo)\" = f");
}
