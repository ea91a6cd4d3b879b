//! `cp` and `run --sync`.

use std::fs;
use std::process::Command;

use end_to_end::{Bridge, Cli, Kind, has_program};

pub fn sh(cli: &Cli, script: &str) {
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(cli.path(""))
            .status()
            .unwrap()
            .success(),
        "{script}"
    );
}

fn copies_both_ways(kind: Kind) {
    let Some(bridge) = Bridge::start(kind, &[]) else { return };
    let cli = bridge.cli();
    let lease = cli.ok(&["lease", "acquire"]).trim().to_owned();
    sh(
        &cli,
        "mkdir -p tree/empty; head -c 30000000 /dev/urandom > tree/big; cd tree; ln -s big link; for n in $(seq 20); do mkdir $n; (cd $n; seq 100 | split -l 1); done",
    );
    assert_eq!(
        cli.json(&["cp", "tree", &format!("{lease}:")])["bytesTransferred"],
        30_000_000 + 20 * 292
    );
    assert_eq!(cli.ok(&["cp", "tree", &format!("{lease}:")]), "copied 0 files, 0 B\n");
    cli.ok(&["cp", &format!("{lease}:tree"), "back"]);
    cli.ok(&["cp", &format!("{lease}:tree/1/xaa"), "./odd:name"]);
    sh(&cli, "diff -r --no-dereference tree back; cmp odd:name tree/1/xaa");

    for (source, destination, named) in [
        ("missing", &*format!("{lease}:"), "missing"),
        (&format!("{lease}:absent"), ".", "absent"),
        ("tree", "back", "LEASE:PATH"),
    ] {
        let finished = cli.run(&["cp", source, destination]);
        assert!(finished.code == Some(1) && finished.stderr.contains(named), "{finished:?}");
    }
    assert_eq!(cli.json(&["lease", "show", &lease])["commands"].as_array().unwrap().len(), 0);
}

#[test]
fn cp_copies_both_ways_on_the_local_bridge() {
    copies_both_ways(Kind::Plain);
}

#[test]
fn cp_copies_both_ways_on_workerd() {
    copies_both_ways(Kind::Workerd);
}

#[test]
fn a_repository_is_built_and_tested_in_a_sandbox_and_results_come_back() {
    if !has_program("make") || !has_program("git") {
        return;
    }
    let cli = Cli::default();
    fs::create_dir(cli.path("repo")).unwrap();
    let makefile = "test: out/reports/result\n\ttest ! -e .env\n\tgrep -qx 42 $<\nout/reports/result: answer.sh\n\tmkdir -p out/reports\n\t./answer.sh > $@\n";
    fs::write(cli.path("repo/Makefile"), makefile).unwrap();
    sh(
        &cli,
        r"cd repo; git init -q; printf 'out\n.env\n' > .gitignore; echo secret > .env; printf '#!/bin/sh\necho 42\n' > answer.sh; chmod +x answer.sh; mkdir out; touch out/mine",
    );
    let make = || {
        cli.command(&["run", "--sync", ".", "--pull", "out/reports", "--", "make", "test"])
            .current_dir(cli.path("repo"))
            .output()
            .unwrap()
    };
    let result = || fs::read_to_string(cli.path("repo/out/reports/result")).unwrap();

    let passing = make();
    assert!(passing.status.success(), "{passing:?}");
    assert_eq!(result(), "42\n");
    sh(&cli, "sed -i s/42/41/ repo/answer.sh");
    assert_eq!(make().status.code(), Some(2));
    assert!(
        result() == "41\n" && cli.path("repo/out/mine").exists() && cli.path("repo/.env").exists()
    );
}

#[test]
fn a_pull_stays_inside_its_folder_and_a_missing_one_is_reported() {
    let cli = Cli::default();
    assert!(
        cli.run(&["run", "--pull", "../x", "--", "true"])
            .stderr
            .contains("not inside the workspace")
    );
    assert_eq!(cli.run(&["run", "--pull", "absent", "--", "true"]).code, Some(125));
    assert_eq!(cli.run(&["run", "--pull", "absent", "--", "false"]).code, Some(1));

    sh(&cli, "mkdir project outside");
    let plant = format!("ln -s {} out", cli.path("outside").display());
    cli.ok(&[
        "run",
        "--sync",
        "project",
        "--pull",
        "out",
        "--",
        "sh",
        "-c",
        &format!("mkdir out; cd out; {plant}"),
    ]);
    let through = cli.run(&[
        "run",
        "--sync",
        "project",
        "--pull",
        "out/out/x",
        "--",
        "sh",
        "-c",
        "rm -r out; mkdir -p out/out; touch out/out/x",
    ]);
    assert_eq!(through.code, Some(125));
    assert_eq!(cli.path("outside").read_dir().unwrap().count(), 0);
}
