//! Checks that input and output are exact and live.

use anyhow::{Result, ensure};
use host_sandbox::{Command, Console, Event, Output, Status, TextCapture};
use sha2::{Digest, Sha256};

use crate::check::{Check, check};
use crate::fixture::{Fixture, beside, noise, read_until, same, same_bytes, succeeded, wait_for};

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

async fn streams(fixture: &Fixture) -> Result<()> {
    let output = fixture.output(&Command::shell("echo out; echo err >&2; exit 3"), b"").await?;
    same(
        output,
        Output { status: Status::Exited(3), stdout: b"out\n".into(), stderr: b"err\n".into() },
    )
}

async fn line_ends(fixture: &Fixture) -> Result<()> {
    same_bytes(fixture.sh("printf abc").await?, "abc")?;
    same_bytes(fixture.sh(r"printf '\na\r\n\n\r'").await?, "\na\r\n\n\r")
}

async fn nul(fixture: &Fixture) -> Result<()> {
    same_bytes(fixture.sh(r"printf 'a\000b'").await?, "a\0b")
}

async fn split_character(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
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

async fn binary(fixture: &Fixture) -> Result<()> {
    let photo = noise(300_000);
    same_bytes(succeeded(fixture.output(&Command::new(["cat"]), &photo).await?)?, photo)
}

async fn long_output(fixture: &Fixture) -> Result<()> {
    // An older bridge takes minutes over the full size.
    let last = if fixture.can("reattach") { 3_000_000 } else { 20_000 };
    same_bytes(
        fixture.sh(&format!("seq 1 {last}")).await?,
        (1..=last).map(|n| format!("{n}\n")).collect::<String>(),
    )
}

async fn live(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let command = Command::shell(format!("printf working; {}", wait_for("live.flag")));
    let (console, mut peer) = Console::with_input("");
    let watch = async {
        read_until(&mut peer, b"working").await?;
        fixture.release("live.flag").await
    };
    same(beside(environment.execute(lease, &command, console), watch).await?, Status::Exited(0))
}

async fn stdin(fixture: &Fixture) -> Result<()> {
    let input = noise(5_000_000);
    let sum = succeeded(fixture.output(&Command::new(["sha256sum"]), &input).await?)?;
    same_bytes(sum, format!("{:x}  -\n", Sha256::digest(&input)))
}

async fn unread_stdin(fixture: &Fixture) -> Result<()> {
    succeeded(fixture.output(&Command::new(["true"]), &noise(5_000_000)).await?).map(drop)
}

async fn idle_stdin(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let (console, _peer, _open) = Console::streaming();
    same(environment.execute(lease, &Command::new(["true"]), console).await?, Status::Exited(0))
}

async fn duplex(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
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
