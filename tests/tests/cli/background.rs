//! The background bridge: what it takes from whoever starts it, and what it survives.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use end_to_end::{Cli, Finished, binary, eventually, has_bubblewrap};
use rustix::process::{Pid, Signal, kill_process};

use crate::read_until;

const STATE: &str = "home/.local/state/host-harness";

/// Runs `script` in the same surroundings as the program, whose path is `$0`.
fn shell(cli: &Cli, launcher: &[&str], script: &str) -> Finished {
    let mut command = Command::new(launcher.first().unwrap_or(&"env"));
    command.args(launcher.iter().skip(1)).args(["sh", "-c", script]).arg(binary());
    command.current_dir(cli.path("")).env("HOME", cli.path("home")).env_remove("XDG_STATE_HOME");
    command.stdin(Stdio::null()).output().unwrap().into()
}

/// The process of the bridge that this test's invocations have started.
fn bridge_of(cli: &Cli) -> Option<Pid> {
    let folder = cli.path(STATE).display().to_string();
    fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        (line.contains("\0--background\0") && line.contains(&folder)).then_some(())?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
    })
}

#[test]
fn the_bridge_and_its_sandboxes_inherit_no_lock_variable_umask_or_limit() {
    let cli = Cli::default();
    let script =
        r#"(umask 077; ulimit -St 500; flock 9; PRIVATE=hunter2 "$0" lease acquire) 9>lock"#;
    let started = shell(&cli, &[], script);
    let lease = started.stdout.trim();
    assert!(File::open(cli.path("lock")).unwrap().try_lock().is_ok(), "{started:?}");
    let variables = format!("/proc/{}/environ", bridge_of(&cli).unwrap().as_raw_pid());
    assert!(!fs::read_to_string(variables).unwrap().contains("hunter2"));
    let seen = cli.ok(&["run", "--lease", lease, "--", "sh", "-c", "umask; ulimit -t"]);
    assert_eq!(seen, "0022\nunlimited\n");
    cli.ok(&["lease", "destroy", lease]);
}

#[test]
fn a_changed_limit_is_applied_while_commands_run_on_and_a_bad_one_is_refused() {
    let cli = Cli::default();
    let with_limit = |limit: &str, arguments: &[&str]| -> Finished {
        cli.command(arguments).env("MAX_LEASES", limit).output().unwrap().into()
    };
    let first = with_limit("1", &["lease", "acquire"]).stdout.trim().to_owned();
    let script = "echo up; until [ -e go ]; do sleep 0.05; done; echo done";
    let mut run =
        cli.command(&["run", "--lease", &first, "--", "sh", "-c", script]).spawn().unwrap();
    read_until(&mut run, "up\n");
    let refused = cli.run(&["lease", "acquire"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("MAX_LEASES"), "{refused:?}");

    let bad = with_limit("many", &["lease", "acquire"]);
    assert!(bad.code == Some(1) && bad.stderr.contains("'many'"), "{bad:?}");
    let second = with_limit("2", &["lease", "acquire"]);
    assert_eq!(second.code, Some(0), "{second:?}");
    assert_eq!(cli.run(&["lease", "acquire"]).code, Some(1));
    let third = with_limit("", &["lease", "acquire"]);
    cli.ok(&["run", "--lease", &first, "--", "touch", "go"]);
    read_until(&mut run, "done\n");
    assert!(run.wait().unwrap().success());
    cli.ok(&["lease", "destroy", &first, second.stdout.trim(), third.stdout.trim()]);
}

#[test]
fn a_bridge_that_stops_after_the_program_was_replaced_is_started_again() {
    let cli = Cli::default();
    let install = |path: &Path| {
        // By another process, so that no fork of this one holds the file open for writing.
        let copy = Command::new("cp").arg("--remove-destination").arg(binary()).arg(path).status();
        assert!(copy.unwrap().success());
    };
    install(&cli.path("installed"));
    let script = "echo up; until [ -e go ]; do sleep 0.05; done; echo done";
    let started = cli.ok(&["run", "--detach", "--", "sh", "-c", script]);
    let lease = started.split(' ').next().unwrap();
    let mut attach = Command::new(cli.path("installed"));
    attach.args(["attach", lease, "--state-dir"]).arg(cli.path(STATE)).stdout(Stdio::piped());
    let mut attach = attach.spawn().unwrap();
    read_until(&mut attach, "up\n");

    install(&cli.path("installed"));
    let before = bridge_of(&cli).unwrap();
    kill_process(before, Signal::KILL).unwrap();
    eventually("attach has started another", || bridge_of(&cli).is_some_and(|it| it != before));
    cli.ok(&["run", "--lease", lease, "--", "touch", "go"]);
    read_until(&mut attach, "done\n");
    assert!(attach.wait().unwrap().success());
    cli.ok(&["lease", "destroy", lease]);
}

#[test]
fn the_daily_cap_outlasts_the_bridge_and_one_at_an_earlier_address_is_replaced() {
    let cli = Cli::default();
    let acquired =
        cli.command(&["lease", "acquire"]).env("MAX_DAILY_COST_USD", "0.000000001").output();
    let lease = Finished::from(acquired.unwrap()).stdout.trim().to_owned();
    cli.ok(&["run", "--lease", &lease, "--", "sh", "-c", "echo kept > note"]);
    let address = cli.path(STATE).join("background.json");
    let earlier = fs::read_to_string(&address).unwrap().replace("\"format\":2", "\"format\":1");
    fs::write(&address, earlier).unwrap();
    let before = bridge_of(&cli).unwrap();
    assert_eq!(cli.ok(&["run", "--lease", &lease, "--", "cat", "note"]), "kept\n");
    assert_ne!(bridge_of(&cli).unwrap(), before);
    cli.ok(&["lease", "sleep", &lease]);

    kill_process(bridge_of(&cli).unwrap(), Signal::TERM).unwrap();
    eventually("it has exited", || bridge_of(&cli).is_none());
    let refused = cli.run(&["lease", "acquire"]);
    assert!(refused.stderr.contains("daily cap"), "{refused:?}");
    let record = fs::read_to_string(cli.path(STATE).join(format!("leases/{lease}.json"))).unwrap();
    assert!(record.contains("maxSleepers") && !record.contains("maxSleepMs"), "{record}");
    cli.ok(&["lease", "destroy", &lease]);
}

#[test]
fn the_files_of_a_run_that_is_killed_are_a_sleeper_and_a_clean_run_leaves_nothing() {
    for isolation in ["auto", "none"] {
        let cli = Cli::default();
        cli.ok(&["run", "--isolation", isolation, "--", "true"]);
        assert!(!cli.path(STATE).join("private").exists());
        let script = "echo work > note; echo up; sleep 600";
        let mut run = cli
            .command(&["run", "--isolation", isolation, "--", "sh", "-c", script])
            .spawn()
            .unwrap();
        read_until(&mut run, "up\n");
        run.kill().and_then(|()| run.wait()).unwrap();
        let lease = cli.json(&["lease", "list"])["leases"][0].take();
        assert_eq!(lease["state"], "asleep", "{lease}");
        let id = lease["id"].as_str().unwrap();
        assert_eq!(cli.ok(&["run", "--lease", id, "--", "cat", "note"]), "work\n");
        cli.ok(&["lease", "destroy", id]);
        assert_eq!(fs::read_dir(cli.path(STATE).join("private")).unwrap().count(), 0);
    }
}

#[test]
fn a_lease_can_be_destroyed_when_the_disk_is_full_and_the_bridge_has_died() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let home = cli.path("home").display().to_string();
    let small_disk = ["--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", &home];
    let launcher =
        [&["bwrap", "--unshare-all", "--die-with-parent"][..], &small_disk, &["--proc", "/proc"]];
    let script = format!(
        r#"export HOST_HARNESS_ISOLATION=none
        lease=$("$0" lease acquire) || exit
        for process in /proc/[0-9]*; do
            grep -qz -e '^--background$' $process/cmdline && kill -KILL ${{process#/proc/}}
        done
        flock {STATE}/serving.lock true
        cat /dev/zero > home/ballast
        "$0" lease destroy $lease"#
    );
    let finished = shell(&cli, &launcher.concat(), &script);
    assert!(finished.stderr.contains("No space left"), "{finished:?}");
    assert!(finished.code == Some(0) && finished.stdout.ends_with(" destroyed\n"), "{finished:?}");
}
