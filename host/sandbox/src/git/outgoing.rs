//! Giving a sandbox a repository and its submodules.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use host_runtime::{Error, Result};
use sha2::{Digest, Sha256};

use super::channel::{Channel, Reply, Script};
use super::offer::Offer;
use super::program::local_failure;
use super::repository::Repository;
use crate::workspace::private_folder;

/// A repository's state at one moment, ready to send. It is only ever read.
pub struct Outgoing(Vec<(Repository, Offer)>);

/// Commits made in a sandbox that no ref here holds, and that a sync moved out of its way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeptBranch {
    /// The submodule's path; empty for the top repository.
    pub repository: PathBuf,
    /// The sandbox's branch that has them now.
    pub name: String,
    /// The branch that had them, or `HEAD`.
    pub former_name: String,
}

impl Outgoing {
    /// Reads the repository whose top is `folder`. It needs no sandbox.
    pub async fn prepare(folder: &Path) -> Result<Self> {
        let repository = Repository::around(folder).await?;
        let top = repository.top();
        let whole = folder.canonicalize().map_err(local_failure)?;
        if top != whole {
            let message = format!("{} is not the top of its repository", folder.display());
            let inside = whole.strip_prefix(top).unwrap_or(folder);
            let hint = format!("use --sync {} --git --cwd {}", top.display(), inside.display());
            return Err(Error::refusal(message, hint));
        }
        let mut offers = Vec::new();
        for repository in repository.with_submodules().await? {
            let offer = Offer::of(&repository).await?;
            offers.push((repository, offer));
        }
        Ok(Self(offers))
    }

    /// How many files go through a filter here, such as Git LFS. No filter is sent, so commits in
    /// the sandbox leave out changes to them.
    pub fn filtered_files(&self) -> usize {
        self.0.iter().map(|(_, offer)| offer.filtered).sum()
    }

    /// Makes the workspace's repository match. Send the working files first. Processes that have the
    /// same state folder take turns on a lease.
    pub async fn send(&self, channel: &Channel<'_>) -> Result<Vec<KeptBranch>> {
        let locks = channel.environment.state_folder().map(|state| state.join("git-locks"));
        let _turn = match locks {
            Some(locks) => Some(take_turn(&locks, &channel.lease.id).await.map_err(local_failure)?),
            None => None,
        };
        let mut unfetched = Vec::new();
        for (repository, offer) in &self.0 {
            let mut reply = deliver(channel, repository, offer, "").await?;
            if reply.says("incomplete") {
                reply = deliver(channel, repository, offer, "--refetch").await?;
            }
            for report in reply.reports("kept") {
                if let [tip, name, former_name] = report
                    && !repository.holds(tip).await
                {
                    unfetched.push(KeptBranch {
                        repository: repository.place.clone(),
                        name: name.clone(),
                        former_name: former_name.clone(),
                    });
                }
            }
        }
        Ok(unfetched)
    }
}

/// The lock is on this machine, so that a process that is killed lets go of it. Leases share 256
/// files, which need no clearing away.
async fn take_turn(locks: &Path, lease: &str) -> io::Result<File> {
    private_folder(locks)?;
    let file = File::create(locks.join(format!("{:02x}", Sha256::digest(lease)[0])))?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

async fn deliver(
    channel: &Channel<'_>,
    repository: &Repository,
    offer: &Offer,
    refetch: &str,
) -> Result<Reply> {
    let script = Script::new(
        concat!(
            include_str!("branching.sh"),
            include_str!("filtering.sh"),
            include_str!("receive.sh")
        ),
        &repository.place,
    )
    .path(&repository.store)
    .argument(&offer.object_format)
    .argument(&offer.shallow)
    .argument(offer.missing.map(|count| count.to_string()).unwrap_or_default())
    .argument(refetch);
    channel.join(script, offer.upload_pack()).await?.check()
}
