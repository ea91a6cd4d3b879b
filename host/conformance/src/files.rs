//! Checks of native file transfer.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use host_sandbox::{ErrorKind, FollowUp, Mapping, MappingKind, Transfer, TransferLimits};

use crate::check::{Check, check};
use crate::fixture::{Fixture, noise, refused, same, same_bytes};

pub fn checks() -> Vec<Check> {
    vec![
        check!("a tree goes in and comes back, and is not sent twice", round_trip)
            .needs("transfer"),
        check!("post-upload commands run in order and stop at a failure", follow_ups)
            .needs("transfer"),
        check!("a pull stops at its size limit and leaves nothing", limit).needs("transfer"),
    ]
}

fn folder(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Vec<Mapping> {
    vec![Mapping {
        source: source.as_ref().into(),
        target: target.as_ref().into(),
        kind: MappingKind::Directory,
        exclude: vec!["*.log".into()],
        ..Mapping::default()
    }]
}

async fn round_trip(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let here = tempfile::tempdir()?;
    let back = tempfile::tempdir()?;
    let sent = |name: &OsStr| here.path().join(name);
    let returned = |name: &OsStr| back.path().join(name);
    let [secret, link, empty, log] = ["secret", "link", "empty", "left-out.log"].map(OsStr::new);
    let odd = OsStr::from_bytes("a\nb 'é'".as_bytes());
    fs::write(sent(odd), noise(3_000_000))?;
    fs::write(sent(secret), "key")?;
    fs::set_permissions(sent(secret), fs::Permissions::from_mode(0o600))?;
    fs::write(sent(log), "")?;
    fs::create_dir(sent(empty))?;
    symlink("secret", sent(link))?;

    let push =
        async || environment.sync(lease, Transfer::push(folder(here.path(), "tree")), &[]).await;
    same(push().await?.bytes, 3_000_003)?;
    same(push().await?.bytes, 0)?;
    same_bytes(
        fixture.sh("stat -c %a tree/secret; cat tree/link; test ! -e tree/left-out.log").await?,
        "600\nkey",
    )?;

    environment
        .sync(lease, Transfer::pull(folder("tree", back.path()), TransferLimits::default()), &[])
        .await?;
    same_bytes(fs::read(returned(odd))?, noise(3_000_000))?;
    let facts =
        |path| fs::metadata(path).and_then(|file| Ok((file.permissions(), file.modified()?)));
    same(facts(returned(secret))?, facts(sent(secret))?)?;
    same(fs::read_link(returned(link))?, "secret".into())?;
    same(returned(empty).is_dir(), true)
}

async fn follow_ups(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let here = tempfile::tempdir()?;
    fs::write(here.path().join("steps"), "0")?;
    let steps = ["printf 1 >> up/steps", "echo broken >&2; exit 5", "printf 3 >> up/steps"];
    let steps = steps.map(|script| FollowUp { script: script.into(), cwd: None, timeout_ms: None });
    refused(
        environment.sync(lease, Transfer::push(folder(here.path(), "up")), &steps).await,
        ErrorKind::Other,
        "broken",
    )?;
    same_bytes(fixture.sh("cat up/steps").await?, "01")
}

async fn limit(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    fixture.sh("mkdir big && head -c 2000000 /dev/zero > big/zeros").await?;
    let here = tempfile::tempdir()?;
    let transfer = Transfer::pull(
        folder("big", here.path()),
        TransferLimits { max_bytes: 1_000_000, ..TransferLimits::default() },
    );
    refused(environment.sync(lease, transfer, &[]).await, ErrorKind::Other, "")?;
    same(fs::read_dir(here.path())?.count(), 0)
}
