//! `run`: a remote command is like a local one.

use std::io::{Read, Write};
use std::process::Stdio;

use end_to_end::proxy::{Fault, Proxy};
use end_to_end::{Bridge, Cli, Finished, eventually, is_alive, signal};
use rustix::process::Signal;
use serde_json::json;

use crate::{marker, read_until};

#[test]
fn the_main_job_needs_no_config_and_leaves_only_its_usage() {
    let cli = Cli::default();
    let said = cli.ok(&["run", "--", "sh", "-c", "echo hello from $(pwd)"]);
    assert!(said.starts_with("hello from /") && said.ends_with("/workspace/evermore\n"), "{said}");
    assert_eq!(cli.path("tmp").read_dir().unwrap().count(), 0);
    let state = cli.path("home/.local/state/host-harness").read_dir().unwrap();
    let left = state.map(|entry| entry.unwrap().file_name());
    // These spare the next command some work.
    let caches = ["bubblewrap-works.v1", "system-files", "system-stamps.v1.json", "reserve"];
    assert_eq!(
        left.filter(|name| !caches.iter().any(|cache| name == cache)).collect::<Vec<_>>(),
        ["usage"]
    );
}

#[test]
fn the_exit_status_is_the_commands_or_says_why_not() {
    let cases: [(&[&str], i32, &str); 12] = [
        (&["--", "sh", "-c", "exit 7"], 7, ""),
        (&["sh", "-c", "exit 255"], 255, ""),
        (&["--", "sh", "-c", "kill -KILL $$"], 137, ""),
        (&["--", "no-such-program"], 127, "no-such-program"),
        (&["--", "/etc/passwd"], 126, "/etc/passwd"),
        (&["--timeout", "200ms", "--", "sleep", "600"], 124, "timed out"),
        (&["--cwd", "/no/such/folder", "--", "true"], 125, "/no/such/folder"),
        (&["--env", "1BAD=x", "--", "true"], 125, "1BAD"),
        (&["--timeout", "30", "--", "true"], 125, "30s"),
        (&["--timeout", "25h", "--", "true"], 125, "24 hours"),
        (&["--config", "missing.json", "--", "true"], 125, "missing.json"),
        (&[], 125, "CMD"),
    ];
    let cli = Cli::default();
    for (arguments, code, said) in cases {
        let finished = cli.run(&[&["run"], arguments].concat());
        assert!(
            finished.code == Some(code)
                && finished.stderr.contains(said)
                && finished.stdout.is_empty(),
            "{arguments:?}: {finished:?}"
        );
    }
}

#[test]
fn options_after_the_program_are_the_programs_own() {
    assert_eq!(
        Cli::default().ok(&["run", "printf", "%s ", "--json", "--help", "-n", "--config"]),
        "--json --help -n --config "
    );
}

#[test]
fn only_the_variables_that_are_named_reach_the_command() {
    let cli = Cli::default();
    let mut run = cli.command(&[
        "run",
        "--env",
        "A=b=c",
        "--env",
        "PASSED",
        "--",
        "sh",
        "-c",
        "echo $A $PASSED ${PRIVATE-unset}",
    ]);
    assert_eq!(
        run.env("PASSED", "on").env("PRIVATE", "x").output().unwrap().stdout,
        b"b=c on unset\n"
    );
}

#[test]
fn binary_data_streams_through_a_slow_reader_unchanged() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut photo = vec![0; 50_000_000];
    rng.fill(&mut photo);
    let cli = Cli::default();
    let mut child = cli.command(&["run", "--", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut copy = Vec::new();
    let photo = &photo;
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(photo).unwrap());
        while child.stdout.as_mut().unwrap().take(100_000).read_to_end(&mut copy).unwrap() > 0 {
            std::thread::sleep(std::time::Duration::from_millis(3));
        }
    });
    assert!(child.wait().unwrap().success() && copy == *photo);
}

#[test]
fn a_command_can_take_thousands_of_requests() {
    let cli = Cli::default();
    let mut child = cli.command(&["run", "--", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    for _ in 0..2500 {
        child.stdin.as_mut().unwrap().write_all(b"key").unwrap();
        read_until(&mut child, "key");
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_open_idle_stdin_holds_nothing_up() {
    let cli = Cli::default();
    let mut child = cli.command(&["run", "--", "true"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

#[test]
fn stdin_from_dev_null_costs_no_request() {
    let bridge = Bridge::plain();
    let proxy = Proxy::start(&bridge.url);
    let cli = Cli::with_config(&bridge.config(json!({ "bridgeBaseUrl": proxy.url })));
    cli.ok(&["lease", "acquire", "--name", "dev"]);
    let (note, heads) = std::sync::mpsc::channel();
    proxy.plan(move |head| {
        _ = note.send(head.to_owned());
        Fault::None
    });
    for _ in 0..10 {
        assert_eq!(cli.ok(&["run", "--lease", "dev", "--", "wc", "-c"]).trim(), "0");
        // One finds the lease, and one runs the command.
        let heads: Vec<_> = heads.try_iter().collect();
        assert_eq!(heads.len(), 2, "{heads:#?}");
    }
}

#[test]
fn stdin_that_cannot_be_read_is_not_passed_off_as_empty() {
    let cli = Cli::default();
    let folder = std::fs::File::open(cli.path("home")).unwrap();
    let finished =
        Finished::from(cli.command(&["run", "--", "wc", "-c"]).stdin(folder).output().unwrap());
    assert!(
        finished.code == Some(125)
            && finished.stdout.is_empty()
            && finished.stderr.contains("input"),
        "{finished:?}"
    );
}

#[test]
fn a_signal_ends_the_command_and_destroys_the_lease() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    for (sent, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let marker = marker();
        let script = format!("trap 'echo bye; exit' TERM; sleep {marker} & printf working; wait");
        let mut child = cli.command(&["run", "--", "sh", "-c", &script]).spawn().unwrap();
        read_until(&mut child, "working");
        signal(&mut child, sent);
        let finished = Finished::from(child.wait_with_output().unwrap());
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(code), "bye\n"));
        assert!(!is_alive(&marker) && bridge.leases().is_empty());
    }
}

#[test]
fn a_killed_run_takes_its_private_sandbox_with_it() {
    let cli = Cli::default();
    let marker = marker();
    let mut child = cli
        .command(&["run", "--", "sh", "-c", &format!("echo up; sleep {marker}")])
        .spawn()
        .unwrap();
    read_until(&mut child, "up");
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("the command is gone", || !is_alive(&marker));
}

#[test]
fn a_reader_that_goes_away_ends_the_command_as_a_pipe_would() {
    let cli = Cli::default();
    let marker = marker();
    let mut child = cli.command(&["run", "--", "yes", &marker]).spawn().unwrap();
    read_until(&mut child, &marker);
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(141));
    assert!(!is_alive(&marker));
}

#[test]
fn output_that_cannot_be_written_is_our_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let finished = Finished::from(
        Cli::default().command(&["run", "--", "echo", "lost"]).stdout(full).output().unwrap(),
    );
    assert!(
        finished.code == Some(125) && finished.stderr.contains("No space left"),
        "{finished:?}"
    );
}

#[test]
fn json_gives_the_result_that_the_host_would_get() {
    let result = Cli::default().json(&["run", "--", "printf", r"a\377"]);
    let metadata = json!({ "truncated": false, "invalidUtf8Replaced": true, "stdoutBytes": 2, "stderrBytes": 0 });
    assert_eq!(
        result,
        json!({ "exitCode": 0, "signal": null, "timedOut": false, "stdout": "a\u{fffd}", "stderr": "", "metadata": metadata })
    );
}

#[test]
fn a_config_files_timeout_applies_and_its_reuse_does_not() {
    let bridge = Bridge::plain();
    let cli = Cli::with_config(
        &bridge.config(json!({ "timeoutMs": "200", "reuseLease": true, "keepAlive": true })),
    );
    let kept = cli.ok(&["lease", "acquire"]);
    assert_eq!(cli.run(&["run", "--", "sleep", "600"]).code, Some(124));
    assert_eq!(bridge.leases(), [kept.trim()]);
}
