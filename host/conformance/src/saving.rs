//! Checks of files that outlast a sandbox: sleep, snapshots, forks and set-up scripts.

use anyhow::{Context, Result, bail, ensure};
use bridge_wire::capability::{SLEEP, SNAPSHOTS};
use host_sandbox::{Command, Console, LeaseState, SnapshotState};
use serde_json::json;

use crate::check::{Check, check};
use crate::fixture::{Fixture, noise, request, same, same_bytes, sh_in, succeeded};

/// Keeps stdin as a file, among others of each kind, in the workspace and outside it.
const FILL: &str = "mkdir -p saved/empty && cat > saved/data && chmod 750 saved/data \
                    && ln -s data saved/link && touch -t 200102030405 saved/data \
                    && echo home > ~/saved-note";
const DESCRIBE: &str = "cksum < saved/link && readlink saved/link && ls saved && cat ~/saved-note \
                        && stat -c '%a %Y' saved/data";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a sleeper wakes with its files, and runs no old command again", sleep).needs(SLEEP),
        check!("a snapshot starts leases, and never changes", snapshot).needs(SNAPSHOTS),
        check!("forks start alike, and go their own ways", fork).needs(SNAPSHOTS),
        check!("a set-up script runs once, and a failed one is not kept", setup).needs(SNAPSHOTS),
    ]
}

async fn sleep(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = &fixture.open(json!({ "whenIdle": "sleep" })).await?;
    let fill = Command::shell(format!("{FILL} && {DESCRIBE}"));
    let before = succeeded(environment.output(lease, &fill, &noise(100_000)).await?)?;
    let old = &Command::shell("echo $$ >> runs; exec sleep 600");
    environment.start(lease, "old", old).await?;
    let runs =
        sh_in(environment, lease, "until [ -s runs ]; do sleep 0.05; done; cat runs").await?;

    environment.sleep(lease, false).await?;
    let read = environment.attach(lease, "old", 0, Console::with_input("").0).await;
    ensure!(read.is_err(), "a command from before the sleep could be read: {read:?}");
    same(environment.show(&lease.id).await?.state, LeaseState::Asleep)?;

    let woken = || sh_in(environment, lease, DESCRIBE);
    let (first, second) = tokio::try_join!(woken(), woken())?;
    same_bytes(first, &before)?;
    same_bytes(second, &before)?;
    let again = environment.start(lease, "old", old).await;
    ensure!(again.is_err(), "a command id from before the sleep was taken again");
    same_bytes(sh_in(environment, lease, "cat runs").await?, runs)
}

async fn snapshot(fixture: &Fixture) -> Result<()> {
    let (environment, source) = fixture.sandbox()?;
    let fill = Command::shell(format!("{FILL} && {DESCRIBE}"));
    let before = succeeded(fixture.output(&fill, &noise(100_000)).await?)?;
    fixture.may_leave_snapshots.set(true);
    environment.create_snapshot(source, "checked").await?;
    fixture.sh("rm -r saved ~/saved-note").await?;
    let again = environment.create_snapshot(source, "checked").await;
    same(again.map_err(|error| error.code), Err("name_taken".into()))?;
    let listed = environment.list_snapshots().await?;
    same(
        listed.iter().map(|it| (&*it.name, it.state)).collect(),
        vec![("checked", SnapshotState::Ready)],
    )?;

    let (from, lease) = &fixture.open(json!({ "snapshot": "checked" })).await?;
    same(environment.delete_snapshot("checked").await?, true)?;
    same_bytes(sh_in(from, lease, DESCRIBE).await?, before)?;
    let late = fixture.open(json!({ "snapshot": "checked" })).await;
    ensure!(late.is_err(), "a lease started from a snapshot that had been deleted");
    Ok(())
}

async fn fork(fixture: &Fixture) -> Result<()> {
    let (environment, source) = fixture.sandbox()?;
    fixture.sh("echo source > forked").await?;
    let forks = environment.fork(source, &request(), 2).await?;
    let forks = Vec::from_iter(forks.into_iter().map(|fork| fixture.adopt(environment, fork)));
    let [first, second] = &forks[..] else { bail!("expected 2 forks, got {}", forks.len()) };
    let add = "echo more >> forked; cat forked";
    same_bytes(sh_in(environment, &first.lease, add).await?, "source\nmore\n")?;
    same_bytes(sh_in(environment, &second.lease, "cat forked").await?, "source\n")?;
    same_bytes(fixture.sh("cat forked; rm forked").await?, "source\n")
}

async fn setup(fixture: &Fixture) -> Result<()> {
    fixture.may_leave_snapshots.set(true);
    let script = "head -c 16 /dev/urandom > prepared";
    let (environment, _) = fixture.sandbox()?;
    let prepared = async || {
        let (environment, lease) = &fixture.open(json!({ "setupScript": script })).await?;
        sh_in(environment, lease, "cat prepared").await
    };
    // Together, the two and the script's own sandbox would pass the three that checks may hold.
    let first = prepared().await?;
    same(first.len(), 16)?;
    same_bytes(prepared().await?, first)?;
    fixture.tidy().await?;

    let kept = environment.list_snapshots().await?.len();
    let failing = json!({ "setupScript": "echo last $((40 + 2)); exit 3" });
    let error = fixture.open(failing).await.err().context("a failed script gave a lease")?;
    ensure!(error.to_string().contains("last 42"), "the error lacks the script's output: {error}");
    same(environment.list_snapshots().await?.len(), kept)
}
