//! What a command can do where Landlock confines it, with no namespace of its own.

use std::fs;
use std::process::{Command, Stdio};

use end_to_end::{Canned, Cli, Finished, has_landlock};

use crate::{refused, words};

fn confined(cli: &Cli, options: &str, script: &str) -> Finished {
    let line = format!("run --isolation landlock {options} -- bash -c");
    cli.run(&[&words(&line)[..], &[script]].concat())
}

#[test]
fn a_command_has_its_own_files_and_none_of_the_users_or_another_leases() {
    if !has_landlock() {
        return;
    }
    let cli = &Cli::default();
    let own = confined(
        cli,
        "",
        "echo own | tee note ~/note > $TMPDIR/note; cat note ~/note $TMPDIR/note",
    );
    assert_eq!(own.stdout, "own\nown\nown\n", "{own:?}");

    let diary = cli.path("home/diary");
    fs::write(&diary, "dear diary").unwrap();
    cli.ok(&words("lease acquire --name other --isolation landlock"));
    let theirs = cli.ok(&["run", "--lease", "other", "--", "sh", "-c", "echo theirs > note; pwd"]);
    let attempts = [
        format!("cat {diary:?}"),
        format!("echo spoilt > {diary:?}"),
        format!("rm {diary:?}"),
        format!("cat '{}/note'", theirs.trim()),
    ];
    let attempts = attempts.map(|script| confined(cli, "", &script));
    cli.ok(&words("lease destroy other"));
    for ran in attempts {
        assert!(ran.code == Some(1) && ran.stderr.contains("Permission denied"), "{ran:?}");
    }
    assert_eq!(fs::read_to_string(diary).unwrap(), "dear diary");
}

#[test]
fn a_command_signals_its_own_processes_and_no_other() {
    if !has_landlock() {
        return;
    }
    let cli = &Cli::default();
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let ran = confined(cli, "", &format!("sleep 600 & kill $! && echo own; kill {}", child.id()));
    // Waiting closes its input, with which it ends well.
    assert!(child.wait().unwrap().success());
    assert!(ran.stdout == "own\n" && ran.stderr.contains("not permitted"), "{ran:?}");
}

#[test]
fn a_command_connects_to_its_own_server_and_to_the_machines_only_if_that_is_reached() {
    if !has_landlock() {
        return;
    }
    let cli = &Cli::default();
    let server = Canned::http("200 OK", "");
    let connect = format!("echo > /dev/tcp/127.0.0.1/{}", server.port());
    assert_eq!((confined(cli, "", &connect).code, server.connections()), (Some(1), 0));
    let reached = confined(cli, &format!("--reach {}", server.port()), &connect);
    assert_eq!(reached.code, Some(0), "{reached:?}");

    let own = r#"perl -MIO::Socket -e '
        $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die $!;
        IO::Socket::INET->new("127.0.0.1:" . $server->sockport) or die $!'"#;
    let own = confined(cli, "", own);
    assert_eq!(own.code, Some(0), "{own:?}");
}

#[test]
fn what_landlock_cannot_enforce_is_refused_by_name() {
    if !has_landlock() {
        return;
    }
    let cli = &Cli::default();
    fs::create_dir(cli.path("data")).unwrap();
    for (option, name) in [
        ("--allow-host open.example", "allowedHosts"),
        ("--network none", "closed network"),
        ("--network private", "private network"),
        ("--mount data:/data", "/data at another path"),
        ("--memory 1G", "memory"),
    ] {
        let line = format!("run --isolation landlock {option} -- true");
        refused(cli, &line, name);
        refused(cli, &line, "bubblewrap");
    }
}
