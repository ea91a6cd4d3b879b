//! Checks that input and output are exact and live.

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::bench::{Bench, beside, noise, read_until, same, same_bytes, succeeded, wait_for};
use super::check::{Check, check};
use crate::{Command, Console, Event, Output, Status, TextCapture};

const IMAGE: &str = "check that the container's image has sh and coreutils";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a command's output and status come back", streams).doctor(IMAGE),
        check!("line ends are unchanged", line_ends),
        check!("NUL bytes survive", nul),
        check!("a character split between chunks arrives whole", split_character),
        check!("binary data goes in and comes out identical", binary),
        check!("long output is complete", long_output),
        check!("output shows before the command ends", live),
        check!("stdin arrives whole", stdin).doctor(IMAGE),
        check!("stdin that nobody reads is no error", unread_stdin),
        check!("a command need not wait for an idle stdin", idle_stdin),
        check!("a channel carries bytes both ways while it runs", duplex),
    ]
}

async fn streams(bench: &Bench) -> Result<()> {
    let output = bench.output(&Command::shell("echo out; echo err >&2; exit 3"), b"").await?;
    same(
        output,
        Output { status: Status::Exited(3), stdout: b"out\n".into(), stderr: b"err\n".into() },
    )
}

async fn line_ends(bench: &Bench) -> Result<()> {
    same_bytes(bench.sh("printf abc").await?, "abc")?;
    same_bytes(bench.sh(r"printf '\na\r\n\n\r'").await?, "\na\r\n\n\r")
}

async fn nul(bench: &Bench) -> Result<()> {
    same_bytes(bench.sh(r"printf 'a\000b'").await?, "a\0b")
}

async fn split_character(bench: &Bench) -> Result<()> {
    let (environment, lease) = bench.sandbox()?;
    let command = Command::shell(r"printf '\360\237'; sleep 0.2; printf '\230\200'");
    let (console, mut peer) = Console::with_input("");
    let mut capture = TextCapture::default();
    let listen = async {
        while let Some(event) = peer.events.recv().await {
            if let Event::Output(_, bytes) = event {
                let chunk = capture.push(&bytes);
                ensure!(matches!(chunk, "" | "😀"), "a live chunk was {chunk:?}");
            }
        }
        Ok(())
    };
    same(beside(environment.execute(lease, &command, console), listen).await?, Status::Exited(0))?;
    same(capture.text(), "😀")
}

async fn binary(bench: &Bench) -> Result<()> {
    let photo = noise(300_000);
    same_bytes(succeeded(bench.output(&Command::new(["cat"]), &photo).await?)?, photo)
}

async fn long_output(bench: &Bench) -> Result<()> {
    // An older bridge takes minutes over the full size.
    let last = if bench.can("reattach") { 3_000_000 } else { 20_000 };
    same_bytes(
        bench.sh(&format!("seq 1 {last}")).await?,
        (1..=last).map(|n| format!("{n}\n")).collect::<String>(),
    )
}

async fn live(bench: &Bench) -> Result<()> {
    let (environment, lease) = bench.sandbox()?;
    let command = Command::shell(format!("printf working; {}", wait_for("live.flag")));
    let (console, mut peer) = Console::with_input("");
    let watch = async {
        read_until(&mut peer, b"working").await?;
        bench.release("live.flag").await
    };
    same(beside(environment.execute(lease, &command, console), watch).await?, Status::Exited(0))
}

async fn stdin(bench: &Bench) -> Result<()> {
    let input = noise(5_000_000);
    let sum = succeeded(bench.output(&Command::new(["sha256sum"]), &input).await?)?;
    same_bytes(sum, format!("{:x}  -\n", Sha256::digest(&input)))
}

async fn unread_stdin(bench: &Bench) -> Result<()> {
    succeeded(bench.output(&Command::new(["true"]), &noise(5_000_000)).await?).map(drop)
}

async fn idle_stdin(bench: &Bench) -> Result<()> {
    let (environment, lease) = bench.sandbox()?;
    let (console, _peer, _open) = Console::streaming();
    same(environment.execute(lease, &Command::new(["true"]), console).await?, Status::Exited(0))
}

async fn duplex(bench: &Bench) -> Result<()> {
    let (environment, lease) = bench.sandbox()?;
    let (console, mut peer, input) = Console::streaming();
    let converse = async move {
        for message in [&b"first\0\xff"[..], b"\r\n\x03\x04", b"last"] {
            input.send(Ok(message.into())).await?;
            same_bytes(read_until(&mut peer, message).await?, message)?;
        }
        Ok(())
    };
    same(
        beside(environment.execute(lease, &Command::new(["cat"]), console), converse).await?,
        Status::Exited(0),
    )
}
