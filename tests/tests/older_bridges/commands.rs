//! What the wrapper promises beyond the conformance suite.

use std::io::Write;
use std::process::Stdio;

use end_to_end::{Bridge, Kind};
use futures_util::future::join_all;
use host_harness::{Command, Console, Control, ErrorKind, Event, Status};
use serde_json::{Value, json};

use crate::{acquire, both, sh};

fn requests(bridge: &Bridge) -> Vec<Value> {
    serde_json::from_value(bridge.play("/requests")).unwrap()
}

fn starts(bridge: &Bridge) -> usize {
    let is_start = |seen: &&Value| seen["body"].as_str().unwrap().contains(r#","start","#);
    requests(bridge).iter().filter(is_start).count()
}

#[tokio::test]
async fn a_cut_command_is_never_sent_again_and_its_fate_is_learned() {
    for bridge in both(&[]) {
        let (environment, lease) = &acquire(&bridge, json!({})).await;
        for at in ["reply", "request", "reply"] {
            bridge.play(&format!("/cut?at={at}"));
        }
        let command = Command::shell("echo ran >> runs; echo one; sleep 0.5; echo two; exit 3");
        let output = environment.output(lease, &command, b"").await.unwrap();
        assert_eq!((output.status, &output.stdout[..]), (Status::Exited(3), &b"one\ntwo\n"[..]));
        assert_eq!(starts(&bridge), 1);

        bridge.play("/cut?at=request");
        let error = environment.output(lease, &command, b"").await.unwrap_err();
        assert!(error.kind == ErrorKind::Unreachable && error.message.contains("did not run"));
        assert_eq!(starts(&bridge), 1);
        assert_eq!(sh(environment, lease, "cat runs").await, "ran\n");
    }
}

#[tokio::test]
async fn a_result_that_cannot_be_learned_is_never_a_success() {
    for bridge in both(&[]) {
        let (environment, lease) = &acquire(&bridge, json!({})).await;
        let result = environment.output(lease, &Command::shell("kill -KILL $PPID"), b"").await;
        assert_eq!(result.unwrap_err().kind, ErrorKind::OutcomeUnknown);
    }
}

#[tokio::test]
async fn output_of_several_segments_is_exact_on_both_streams_and_leaves_no_spool() {
    let Some(bridge) = Bridge::start(Kind::V1, &[]) else { return };
    let (environment, lease) = &acquire(&bridge, json!({})).await;
    let command = Command::shell("seq 200000 & seq 200000 >&2; wait");
    let output = environment.output(lease, &command, b"").await.unwrap();
    let expected: String = (1..=200_000).map(|n| format!("{n}\n")).collect();
    assert!(output.stdout == expected.as_bytes() && output.stderr == expected.as_bytes());
    let spools = "ls /var/tmp/.evermore-sandbox/commands | wc -l";
    assert_eq!(sh(environment, lease, spools).await, "1\n");
}

#[tokio::test]
async fn old_spools_and_abandoned_stages_are_swept_away() {
    let Some(bridge) = Bridge::start(Kind::Stock, &[]) else { return };
    let (environment, lease) = &acquire(&bridge, json!({})).await;
    let left = "commands/old /workspace/.evermore-stage-0123456789abcdef01234567";
    let script = format!(
        "cd /var/tmp/.evermore-sandbox; mkdir {left} commands/new; touch commands/old/log.0 \
         commands/old/lock commands/new/log.0; touch -d '2 hours ago' {left} swept"
    );
    sh(environment, lease, &script).await;
    let script = format!(
        "cd /var/tmp/.evermore-sandbox; for it in {left}; do while [ -e $it ]; do sleep 0.05; \
         done; done; test -e commands/new"
    );
    sh(environment, lease, &script).await;
}

#[tokio::test]
async fn staged_files_are_the_owners_alone_and_are_removed() {
    let Some(bridge) = Bridge::start(Kind::Stock, &[]) else { return };
    let (environment, lease) = &acquire(&bridge, json!({})).await;
    let command = Command {
        env: vec![("SECRET".into(), "needle-in-env".into())],
        ..Command::shell("echo ${#SECRET}; wc -c")
    };
    let stdin = "needle-in-stdin\n".repeat(500_000);
    let output = environment.output(lease, &command, stdin.as_bytes()).await.unwrap();
    assert_eq!(output.stdout, b"13\n8000000\n");
    let refused = Command { cwd: Some("missing".into()), ..command.clone() };
    environment.output(lease, &refused, b"needle-in-stdin").await.unwrap_err();
    let search = "grep -rls 'needle-i[n]' /workspace /var/tmp /tmp; ls -A /workspace";
    assert_eq!(sh(environment, lease, search).await, "evermore\n");

    // A start that never arrives, and a clean-up that doesn't either, leave the file to look at.
    for at in ["nowhere", "request", "nowhere", "request"] {
        bridge.play(&format!("/cut?at={at}"));
    }
    environment.output(lease, &command, b"").await.unwrap_err();
    let modes = "cd /workspace/.evermore-stage-*; grep -c 'needle-i[n]' *; stat -c %a . *";
    assert_eq!(sh(environment, lease, modes).await, "1\n700\n600\n");
}

#[tokio::test]
async fn commands_overlap_in_a_bounded_number_of_sessions() {
    let Some(bridge) = Bridge::start(Kind::V1, &[]) else { return };
    let (environment, lease) = &acquire(&bridge, json!({ "sessionId": "s" })).await;
    for round in 0..2 {
        let script =
            format!("touch {round}.$$; until [ $(ls {round}.* | wc -l) = 4 ]; do sleep 0.05; done");
        join_all([(); 4].map(|()| sh(environment, lease, &script))).await;
    }
    let sessions = bridge.play("/counts")["sessions"].take();
    assert!(sessions.as_array().unwrap().len() <= 6, "{sessions}");

    for (control_traffic, session) in [(false, "s"), (true, "s-bridge")] {
        requests(&bridge);
        let command = Command { control_traffic, ..Command::new(["true"]) };
        environment.output(lease, &command, b"").await.unwrap();
        let seen = &requests(&bridge)[0];
        let body: Value = serde_json::from_str(seen["body"].as_str().unwrap()).unwrap();
        assert_eq!(body["sessionId"], session);
        assert_eq!(seen["headers"]["x-evermore-environment-id"], "test");
    }
}

#[tokio::test]
async fn a_signal_reaches_a_command_that_outlasts_the_request_timeout() {
    for bridge in both(&[]) {
        let (environment, lease) = acquire(&bridge, json!({ "bridgeRequestTimeoutMs": 250 })).await;
        let command =
            Command::shell("trap 'exit 9' INT; sleep 1; echo ready; while :; do sleep 0.05; done");
        let (console, mut peer) = Console::with_input("");
        let interrupt = async {
            while let Some(Event::Started) = peer.events.recv().await {}
            peer.controls.send(Control::Signal("SIGINT".into())).unwrap();
        };
        let (status, ()) = tokio::join!(environment.execute(&lease, &command, console), interrupt);
        assert_eq!(status.unwrap(), Status::Exited(9));
    }
}

#[test]
fn run_delivers_piped_stdin_and_does_not_wait_for_its_end() {
    for bridge in both(&[]) {
        let cli = bridge.cli();
        let mut command = cli.command(&["run", "--", "head", "-n", "1"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut open = child.stdin.take().unwrap();
        open.write_all(b"piped\n").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"piped\n"[..]));
        assert_eq!(bridge.play("/counts")["running"], 0);
    }
}

#[tokio::test]
async fn nothing_waits_on_a_streamed_command_which_the_0_1_bridge_may_never_start() {
    let Some(bridge) = Bridge::start(Kind::V1, &[]) else { return };
    bridge.play("/hang-streams");
    let (environment, lease) = &acquire(&bridge, json!({})).await;
    assert_eq!(sh(environment, lease, "echo one; sleep 0.5; echo two").await, "one\ntwo\n");
}

#[tokio::test]
async fn commands_leave_no_zombies_though_the_first_process_reaps_none() {
    for bridge in both(&[]) {
        let (environment, lease) = &acquire(&bridge, json!({})).await;
        let scripts = ["true", "sleep 0.5", "sleep 0.3 > /dev/null 2>&1 &"];
        join_all(scripts.map(|script| sh(environment, lease, script))).await;
        let zombies = "while grep -qs '(sleep) [^Z]' /proc/[0-9]*/stat; do :; done; \
            grep -hs ') Z 1 ' /proc/[0-9]*/stat; true";
        assert_eq!(sh(environment, lease, zombies).await, "");
    }
}

#[tokio::test]
async fn a_command_runs_after_the_supervisors_parent_is_killed_and_sees_the_latest_profile() {
    for bridge in both(&[]) {
        let (environment, lease) = &acquire(&bridge, json!({})).await;
        sh(environment, lease, "echo export ADDED=yes > ~/.profile").await;
        let kill = "echo $ADDED; kill -KILL $(cut -d ' ' -f 4 /proc/$PPID/stat)";
        for _ in 0..2 {
            assert_eq!(sh(environment, lease, kill).await, "yes\n");
        }
    }
}
