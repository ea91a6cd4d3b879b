//! Checks that a remote command starts, runs and ends as a local one does.

use anyhow::{Result, ensure};
use host_sandbox::{Command, Console, Control, ErrorKind, Status};

use crate::check::{Check, check};
use crate::fixture::{Fixture, beside, read_until, refused, same, same_bytes, succeeded, wait_for};

/// Prints the ids of a child, of one in its own session that ignores TERM, and of the shell.
const TREE: &str = r#"sleep 600 & echo $!; (setsid sh -c 'trap "" TERM; echo $$; touch ready.$0; exec sleep 600' $$ &)
until [ -e ready.$$ ]; do sleep 0.01; done; echo $$ grown; sleep 600"#;

pub fn checks() -> Vec<Check> {
    vec![
        check!("arguments arrive unchanged", arguments),
        check!("a variable has its exact value, for one command", variables),
        check!("a bad variable name is refused by name", bad_variable),
        check!("a missing cwd is named, and nothing runs", missing_cwd),
        check!("a missing program gives 127 and its name", missing_program),
        check!("no command ends the session", session),
        check!("a death by signal gives the signal's name", signalled).needs("signals"),
        check!("a tool that a profile puts on PATH is found", profile),
        check!("a background child neither holds the command nor dies", background),
        check!("one command does not block another", overlap),
        check!("a timeout ends the whole tree and keeps the files", timeout)
            .doctor("deploy the current bridge"),
        check!("neither exit 124 nor any text passes for a timeout", false_timeout),
        check!("a cancel ends the whole tree", cancel).needs("signals"),
        check!("a detached command runs once, and can be attached and signalled", detached)
            .needs("reattach"),
    ]
}

const AWKWARD: [&str; 8] =
    ["", "two words", "'\"", "$HOME `id` $(id)", "a\nb\n", "\\", "*", "-é😀"];

async fn arguments(fixture: &Fixture) -> Result<()> {
    let command = Command::new(["printf", r"%s\0"].into_iter().chain(AWKWARD));
    same_bytes(
        succeeded(fixture.output(&command, b"").await?)?,
        AWKWARD.map(|argument| format!("{argument}\0")).concat(),
    )
}

async fn variables(fixture: &Fixture) -> Result<()> {
    let value = AWKWARD.concat() + "\n";
    let command = Command {
        env: vec![("AWKWARD".into(), value.clone())],
        ..Command::shell(r#"printf %s "$AWKWARD""#)
    };
    same_bytes(succeeded(fixture.output(&command, b"").await?)?, value)?;
    same_bytes(fixture.sh(r#"printf %s "${AWKWARD-unset}""#).await?, "unset")
}

async fn bad_variable(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let command =
        Command { env: vec![("NOT-A-NAME".into(), "x".into())], ..Command::new(["true"]) };
    refused(environment.output(lease, &command, b"").await, ErrorKind::InvalidRequest, "NOT-A-NAME")
}

async fn missing_cwd(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let trace = format!("{}/ran-anyway", lease.remote_cwd().unwrap_or_default());
    let command = Command { cwd: Some("no-such-folder".into()), ..Command::new(["touch", &trace]) };
    refused(
        environment.output(lease, &command, b"").await,
        ErrorKind::InvalidRequest,
        "no-such-folder",
    )?;
    fixture.sh("test ! -e ran-anyway").await.map(drop)
}

async fn missing_program(fixture: &Fixture) -> Result<()> {
    let output = fixture.output(&Command::new(["no-such-program"]), b"").await?;
    ensure!(
        String::from_utf8_lossy(&output.stderr).contains("no-such-program"),
        "stderr does not name it"
    );
    same(output.status, Status::Exited(127))
}

async fn session(fixture: &Fixture) -> Result<()> {
    for (script, code) in [("exit 7", 7), ("set -e; false", 1), ("true", 0)] {
        same(fixture.output(&Command::shell(script), b"").await?.status, Status::Exited(code))?;
    }
    Ok(())
}

async fn signalled(fixture: &Fixture) -> Result<()> {
    same(
        fixture.output(&Command::shell("kill -KILL $$"), b"").await?.status,
        Status::Signalled("SIGKILL".into()),
    )?;
    same(fixture.output(&Command::shell("exit 137"), b"").await?.status, Status::Exited(137))
}

async fn profile(fixture: &Fixture) -> Result<()> {
    fixture.sh(r#"mkdir -p "$HOME/tools" && printf '#!/bin/sh\necho found\n' > "$HOME/tools/new-tool" && chmod +x "$HOME/tools/new-tool" &&
        echo 'export PATH="$HOME/tools:$PATH" FROM_PROFILE=profile' >> "$HOME/.profile""#).await?;
    same_bytes(succeeded(fixture.output(&Command::new(["new-tool"]), b"").await?)?, "found\n")?;
    let command = Command {
        env: vec![("FROM_PROFILE".into(), "caller".into())],
        ..Command::shell("printf %s $FROM_PROFILE")
    };
    same_bytes(succeeded(fixture.output(&command, b"").await?)?, "caller")
}

async fn background(fixture: &Fixture) -> Result<()> {
    let script =
        format!("({}; echo late; touch child.lived) & echo started", wait_for("child.flag"));
    same_bytes(fixture.sh(&script).await?, "started\n")?;
    fixture.release("child.flag").await?;
    let wait = Command { timeout_ms: Some(20_000), ..Command::shell(wait_for("child.lived")) };
    succeeded(fixture.output(&wait, b"").await?).map(drop)
}

async fn overlap(fixture: &Fixture) -> Result<()> {
    let each = async |mine: &str, theirs: &str| {
        fixture.sh(&format!("touch {mine}; {}", wait_for(theirs))).await
    };
    tokio::try_join!(each("left.flag", "right.flag"), each("right.flag", "left.flag")).map(drop)
}

/// Demands that none of the processes that [`TREE`] printed is left, zombies aside.
async fn tree_is_gone(fixture: &Fixture, printed: &[u8]) -> Result<()> {
    let printed = String::from_utf8_lossy(printed);
    let ids: Vec<_> =
        printed.split_whitespace().filter(|word| word.parse::<u32>().is_ok()).collect();
    ensure!(ids.len() == 3, "the output so far was lost: {printed:?}");
    let script = format!(
        "for id in {}; do grep -Hs '^State:.[^Z]' /proc/$id/status; done; true",
        ids.join(" ")
    );
    same_bytes(fixture.sh(&script).await?, "")
}

async fn timeout(fixture: &Fixture) -> Result<()> {
    fixture.sh("echo kept > before-timeout").await?;
    let output =
        fixture.output(&Command { timeout_ms: Some(2_000), ..Command::shell(TREE) }, b"").await?;
    same(output.status, Status::TimedOut)?;
    tree_is_gone(fixture, &output.stdout).await?;
    same_bytes(fixture.sh("cat before-timeout").await?, "kept\n")
}

async fn false_timeout(fixture: &Fixture) -> Result<()> {
    let output = fixture
        .output(&Command::shell("echo 'Command timed out after 1000ms' >&2; exit 124"), b"")
        .await?;
    same(output.status, Status::Exited(124))
}

async fn cancel(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let (console, mut peer) = Console::with_input("");
    let mut printed = Vec::new();
    let interrupt = async {
        printed = read_until(&mut peer, b"grown").await?;
        Ok(peer.controls.send(Control::Cancel)?)
    };
    same(
        beside(environment.execute(lease, &Command::shell(TREE), console), interrupt).await?,
        Status::Signalled("SIGTERM".into()),
    )?;
    tree_is_gone(fixture, &printed).await
}

async fn detached(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let command = Command::shell(
        "echo once >> detached.runs; trap 'exit 9' USR1; echo skipped ready; while :; do sleep 0.05; done",
    );
    for _ in 0..2 {
        environment.start(lease, "same-id", &command).await?;
    }
    let (console, mut peer) = Console::with_input("");
    let signal = async {
        same_bytes(read_until(&mut peer, b"ready\n").await?, "skipped ready\n")?;
        Ok(environment.signal(lease, "same-id", &Control::Signal("SIGUSR1".into())).await?)
    };
    same(
        beside(environment.attach(lease, "same-id", 0, console), signal).await?,
        Status::Exited(9),
    )?;
    let (console, mut peer) = Console::with_input("");
    let replay = async { same_bytes(read_until(&mut peer, b"\n").await?, "ready\n") };
    same(
        beside(environment.attach(lease, "same-id", 8, console), replay).await?,
        Status::Exited(9),
    )?;
    same_bytes(fixture.sh("cat detached.runs").await?, "once\n")
}
