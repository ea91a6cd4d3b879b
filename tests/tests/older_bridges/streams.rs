//! Input and output that come slowly, or faster than they are read.

use std::sync::atomic::{AtomicUsize, Ordering};

use end_to_end::{Bridge, Kind};
use host_harness::{Command, Console, Event, Status};
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use crate::{acquire, both, sh};

const MIB: usize = 1 << 20;
const SPOOLS: &str = "/var/tmp/.evermore-sandbox/commands";

/// Reads output until it has `length` bytes, or the command is over.
async fn read(events: &mut Receiver<Event>, length: usize) -> Vec<u8> {
    let mut output = Vec::new();
    while output.len() < length
        && let Some(event) = events.recv().await
    {
        if let Event::Output(_, bytes) = event {
            output.extend_from_slice(&bytes);
        }
    }
    output
}

/// A script that waits until files of this name add up to `least` bytes, and then prints the most
/// that they add up to while it looks twenty times more.
fn backlog(name: &str, least: usize) -> String {
    format!(
        "size() {{ perl -le '$n += -s for grep !/~/, @ARGV; print $n + 0' {SPOOLS}/*/{name}; }}
        until [ $(size) -ge {least} ]; do sleep 0.05; done
        for look in $(seq 20); do size; sleep 0.05; done | sort -n | tail -n 1"
    )
}

#[tokio::test]
async fn each_line_of_a_dialogue_is_answered_before_the_next_is_written() {
    for bridge in both(&[]) {
        let (environment, lease) = acquire(&bridge, json!({})).await;
        let command = Command::shell("while read -r line; do echo \"got $line\"; done; exit 7");
        let (console, mut peer, input) = Console::streaming();
        let talk = async {
            for line in ["one", "", "three"] {
                input.send(Ok(format!("{line}\n").into())).await.unwrap();
                let answer = format!("got {line}\n");
                assert_eq!(read(&mut peer.events, answer.len()).await, answer.as_bytes());
            }
            drop(input);
            read(&mut peer.events, usize::MAX).await
        };
        let (status, rest) = tokio::join!(environment.execute(&lease, &command, console), talk);
        assert_eq!((status.unwrap(), rest), (Status::Exited(7), vec![]));
    }
}

#[tokio::test]
async fn a_command_that_does_not_read_holds_up_its_sender_and_then_gets_every_byte() {
    const CHUNKS: usize = 64;
    for bridge in both(&[]) {
        let (environment, lease) = &acquire(&bridge, json!({})).await;
        let command = Command::shell("until [ -e go ]; do sleep 0.05; done; uniq -c | tr -d ' '");
        let (console, mut peer, input) = Console::streaming();
        let sent = &AtomicUsize::new(0);
        let send = async move {
            for chunk in 0..CHUNKS {
                let lines = format!(":{chunk:02}\n").repeat(MIB / 4);
                input.send(Ok(lines.into())).await.unwrap();
                sent.fetch_add(1, Ordering::Relaxed);
            }
        };
        let watch = async {
            let waiting = sh(environment, lease, &backlog("in.[0-9]*", 16 * MIB)).await;
            // The limit is looked at after each batch of up to 6 MiB.
            assert!(waiting.trim().parse::<usize>().unwrap() <= 22 * MIB, "{waiting}");
            assert!(sent.load(Ordering::Relaxed) < CHUNKS);
            sh(environment, lease, "touch go").await;
            read(&mut peer.events, usize::MAX).await
        };
        let (status, (), output) =
            tokio::join!(environment.execute(lease, &command, console), send, watch);
        let expected: String = (0..CHUNKS).map(|n| format!("{}:{n:02}\n", MIB / 4)).collect();
        assert_eq!(status.unwrap(), Status::Exited(0));
        assert_eq!(String::from_utf8(output).unwrap(), expected);
    }
}

#[tokio::test]
async fn a_reader_that_stalls_holds_up_the_command_and_then_gets_every_byte() {
    const LINES: usize = 2_700_000;
    let Some(bridge) = Bridge::start(Kind::Stock, &[]) else { return };
    let (environment, lease) = &acquire(&bridge, json!({})).await;
    let command = Command::shell(format!("seq {LINES}; touch finished"));
    let (console, mut peer) = Console::with_input("");
    let stall = async {
        let waiting = sh(environment, lease, &backlog("log.*", 16 * MIB)).await;
        assert!(waiting.trim().parse::<usize>().unwrap() <= 17 * MIB, "{waiting}");
        sh(environment, lease, "test ! -e finished").await;
        read(&mut peer.events, usize::MAX).await
    };
    let (status, output) = tokio::join!(environment.execute(lease, &command, console), stall);
    let expected: String = (1..=LINES).map(|n| format!("{n}\n")).collect();
    assert_eq!(status.unwrap(), Status::Exited(0));
    assert!(output == expected.as_bytes(), "{} of {} bytes", output.len(), expected.len());
}
