//! `run --detach`, `attach` and `kill`.

use std::io::Read;

use end_to_end::{Bridge, Cli, Kind, eventually, is_alive, signal};
use rustix::process::Signal;

use crate::{marker, read_until};

fn detach(cli: &Cli, script: &str) -> (String, String) {
    let said = cli.ok(&["run", "--detach", "--", "sh", "-c", script]);
    said.trim().split_once(' ').map(|(lease, command)| (lease.into(), command.into())).unwrap()
}

fn picks_up_later(cli: &Cli) {
    let (lease, command) =
        &detach(cli, "echo first; until [ -e go ]; do sleep 0.05; done; echo last; exit 3");
    let mut watcher = cli.command(&["attach", lease]).spawn().unwrap();
    read_until(&mut watcher, "first\n");
    signal(&mut watcher, Signal::INT);
    assert_eq!(watcher.wait().unwrap().code(), Some(130));

    cli.ok(&["run", "--lease", lease, "--", "touch", "go"]);
    for _ in 0..2 {
        let finished = cli.run(&["attach", lease, command]);
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(3), "first\nlast\n"));
    }
    let unknown = cli.run(&["attach", lease, "never-started"]);
    assert!(unknown.code == Some(125) && unknown.stderr.contains("never-started"), "{unknown:?}");
    cli.ok(&["lease", "destroy", lease]);
}

#[test]
fn output_can_be_picked_up_later_on_the_background_bridge() {
    picks_up_later(&Cli::default());
}

#[test]
fn output_can_be_picked_up_later_on_workerd() {
    Bridge::start(Kind::Workerd, &[]).inspect(|bridge| picks_up_later(&bridge.cli()));
}

#[test]
fn kill_signals_a_command_or_ends_its_tree() {
    let bridge = Bridge::plain();
    let marker = marker();
    let cli = bridge.cli();
    let (lease, command) = &detach(
        &cli,
        &format!("trap 'echo poked' USR1; setsid sleep {marker} & echo up; while :; do wait; done"),
    );
    let mut watcher = cli.command(&["attach", lease, command]).spawn().unwrap();
    read_until(&mut watcher, "up\n");
    cli.ok(&["kill", lease, command, "--signal", "usr1"]);
    read_until(&mut watcher, "poked\n");
    cli.ok(&["kill", lease]);
    assert_eq!(watcher.wait().unwrap().code(), Some(143));
    assert!(!is_alive(&marker));
}

#[test]
fn a_detached_command_never_blocks_and_attach_reports_the_gap() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    let (lease, _) = &detach(&cli, "head -c 20000000 /dev/zero; printf end");
    eventually("it has finished", || {
        cli.json(&["lease", "show", lease])["commands"][0]["running"] == false
    });
    let finished = cli.run(&["attach", lease]);
    assert!(finished.code == Some(0) && finished.stdout.ends_with("end"));
    assert_eq!(
        finished.stderr,
        format!(
            "warning: {} bytes of output were overwritten before they could be read\n",
            20_000_003 - finished.stdout.len()
        )
    );
}

#[test]
fn a_detached_start_that_fails_leaves_no_lease() {
    let bridge = Bridge::plain();
    assert_eq!(
        bridge.cli().run(&["run", "--detach", "--cwd", "missing", "--", "true"]).code,
        Some(125)
    );
    assert!(bridge.leases().is_empty());
}

#[test]
fn a_command_whose_output_a_run_is_reading_can_be_killed_but_not_attached() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    let mut run =
        cli.command(&["run", "--", "sh", "-c", "echo up; exec sleep 600"]).spawn().unwrap();
    read_until(&mut run, "up");
    let lease = &bridge.leases()[0];
    let shown = cli.json(&["lease", "show", lease]);
    let refused = cli.run(&["attach", lease, shown["commands"][0]["id"].as_str().unwrap()]);
    assert!(refused.code == Some(125) && refused.stderr.contains("not detached"), "{refused:?}");
    cli.ok(&["kill", lease]);
    assert_eq!(run.wait().unwrap().code(), Some(143));
}

#[test]
fn an_attach_beside_a_slowly_read_run_takes_nothing_from_it_even_by_leaving() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    let lease = cli.ok(&["lease", "acquire"]);
    let lease = lease.trim();
    let run = cli.command(&["run", "--lease", lease, "--", "seq", "5000000"]).spawn().unwrap();
    let id = || cli.json(&["lease", "show", lease])["commands"][0]["id"].clone();
    eventually("it has started", || id().is_string());
    let mut watcher = cli.command(&["attach", lease, id().as_str().unwrap()]).spawn().unwrap();
    let mut watched = watcher.stdout.take().unwrap();
    watched.read_exact(&mut vec![0; 7_000_000]).unwrap();
    signal(&mut watcher, Signal::INT);
    std::io::copy(&mut watched, &mut std::io::sink()).unwrap();
    assert_eq!(watcher.wait().unwrap().code(), Some(130));

    let output = run.wait_with_output().unwrap();
    let expected: String = (1..=5_000_000).map(|number| format!("{number}\n")).collect();
    let is_exact = output.status.success() && output.stdout == expected.as_bytes();
    assert!(is_exact, "{}", output.stderr.escape_ascii());
}
