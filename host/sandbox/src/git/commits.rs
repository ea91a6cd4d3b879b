//! The commits of which a sandbox has the only copy.

use std::path::Path;

use host_runtime::Result;

use super::channel::{Channel, Script};
use super::program::local_failure;
use super::repository::Repository;

/// How work will leave a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WayOut {
    Fetch,
    /// As files, with no `.git`.
    Copy,
}

/// Puts the workspace's stashes and uncommitted changes on branches there, and writes a bundle beside
/// each repository that `way_out` would miss. False if the workspace is no repository.
pub async fn branch_all_work(channel: &Channel<'_>, way_out: WayOut) -> Result<bool> {
    let text = concat!(include_str!("branching.sh"), include_str!("uncommitted.sh"));
    let way_out = if way_out == WayOut::Fetch { "fetch" } else { "copy" };
    let script = Script::new(text, Path::new("")).argument(way_out);
    Ok(!channel.run_alone(script).await?.says("no-repository"))
}

/// Writes those of one repository into the file `bundle`, and says whether there were any. It has
/// their whole history if the folder that was `synced` to that repository has lost what it sent.
pub async fn bundle_commits(
    channel: &Channel<'_>,
    repository: &Path,
    synced: Option<&Path>,
    fetched: &[u8],
    trusts_copy: bool,
    bundle: &Path,
) -> Result<bool> {
    let text = concat!(include_str!("branching.sh"), include_str!("bundle.sh"));
    let write = |history: &'static str| async move {
        let script = Script::new(text, repository).argument(trusts_copy.to_string());
        let file = tokio::fs::File::create(bundle).await.map_err(local_failure)?;
        channel.run(script.argument(history), fetched, file).await?.check()
    };
    let stands_on_sent = write("new").await?.says("stands-on-sent");
    if let Some(folder) = synced.filter(|_| stands_on_sent)
        && verify(folder, bundle).await.is_err()
    {
        write("whole").await?;
    }
    if bundle.metadata().map_err(local_failure)?.len() > 0 {
        return Ok(true);
    }
    std::fs::remove_file(bundle).map(|()| false).map_err(local_failure)
}

/// Fails unless the repository at `folder` has the history that `bundle` leaves out.
async fn verify(folder: &Path, bundle: &Path) -> Result<()> {
    let git = Repository::around(folder).await?.git(["bundle", "verify"]);
    git.args([bundle]).output().await.map(drop)
}

/// The tips of what sandboxes have given the repository at `folder` and its submodules, and their
/// HEADs, a line each.
pub async fn fetched_into(folder: &Path) -> Result<Vec<u8>> {
    let mut tips = Vec::new();
    for repository in Repository::around(folder).await?.with_submodules().await? {
        tips.extend(repository.git(["rev-parse", "--glob=refs/sandbox", "HEAD"]).output().await?);
    }
    Ok(tips)
}

/// Notes that all that it has now has a copy somewhere, such as in a snapshot.
pub async fn note_all_copied(channel: &Channel<'_>, repository: &Path) -> Result<()> {
    let script = Script::new(include_str!("copied.sh"), repository);
    channel.run_alone(script).await.map(drop)
}
