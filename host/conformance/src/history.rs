//! Checks of the history of a workspace.

use anyhow::Result;
use bridge_wire::capability::HISTORY;
use host_sandbox::{Command, Error, Sandbox};
use serde_json::json;

use crate::check::{Check, check};
use crate::fixture::{Fixture, noise, same, same_bytes, sh_in, succeeded};

const DESCRIBE: &str = "cksum < d/link && readlink d/link && ls -A . d && stat -c %a d d/data";

pub fn checks() -> Vec<Check> {
    vec![
        check!("each command's change is a step, which outlasts a sleep and can be undone", undo)
            .needs(HISTORY),
    ]
}

async fn undo(fixture: &Fixture) -> Result<()> {
    let state = tempfile::tempdir()?;
    let (environment, lease) =
        fixture.open(json!({ "whenIdle": "sleep", "history": true })).await?;
    let environment = &environment.with_state_folder(state.path());
    let sandbox = &Sandbox::of(environment, lease.clone());
    // Several rows on Cloudflare, and several reads.
    let fill = format!(
        "mkdir -m 750 d && cat > d/data && chmod 640 d/data && ln -s data d/link && {DESCRIBE}"
    );
    let before =
        succeeded(environment.output(&lease, &Command::shell(fill), &noise(5_000_000)).await?)?;
    sh_in(environment, &lease, "rm -r d && touch new").await?;
    sh_in(environment, &lease, "ls").await?;
    environment.sleep(&lease, false).await?;
    let steps = sandbox.history().await?.steps;
    same(
        steps.iter().map(|step| step.paths.join(" ")).collect(),
        vec!["d/data d/link".to_owned(), "d/data d/link new".into()],
    )?;
    sandbox.undo(None).await?;
    same_bytes(sh_in(environment, &lease, DESCRIBE).await?, before)?;
    same(sandbox.history().await?.steps.len(), 3)?;
    environment.destroy(&lease).await?;
    same(sandbox.history().await.map(|it| it.steps.len()), Ok::<_, Error>(0))
}
