//! What has been done with git in a sandbox, and whether its repository may follow the user's.

use std::path::Path;

use host_runtime::Result;

use super::channel::{Channel, Script};
use super::repository::Repository;

/// A sandbox can say anything here, and by that harm only its own work.
pub struct Standing {
    /// How many commits were made there, on any branch.
    pub commits: usize,
    /// The commit and the branch that it was last sent.
    sent: Option<(String, String)>,
    /// Whether its HEAD, branch or index is no longer as that was.
    is_touched: bool,
    /// Whether a merge, a rebase or the like has stopped half-way, or an earlier commit is checked out.
    is_under_way: bool,
    /// Its HEAD, if that was made there.
    own_head: Option<String>,
}

/// What to do about a sandbox's repository when the user's has changed.
#[derive(Debug, PartialEq, Eq)]
pub enum Course {
    /// It loses nothing by following.
    Follow,
    /// It has something of its own, and the user's HEAD is where it was.
    Stay,
    /// It has something of its own, and the user's HEAD has gone ahead without that.
    FallBehind { is_fetched: bool },
    /// It has commits of its own, and the user has gone to another line of history.
    Parted,
}

impl Standing {
    pub async fn of(channel: &Channel<'_>) -> Result<Self> {
        let script = Script::new(include_str!("standing.sh"), Path::new(""));
        let reply = channel.run_alone(script).await?;
        let word = |kind, index: usize| reply.reports(kind).next()?.get(index).cloned();
        Ok(Self {
            commits: word("commits", 0).and_then(|count| count.parse().ok()).unwrap_or(0),
            sent: word("sent", 0).zip(word("sent", 1)),
            is_touched: reply.says("touched"),
            is_under_way: reply.says("under-way"),
            own_head: word("own", 0),
        })
    }

    pub async fn course(self, repository: &Repository) -> Result<Course> {
        let has_own = self.is_touched || self.is_under_way;
        let Some((sent, sent_branch)) = self.sent.filter(|_| has_own) else {
            return Ok(Course::Follow);
        };
        let head = repository.resolve(b"HEAD").await?.unwrap_or("-".into());
        let branch = repository.git(["symbolic-ref", "--quiet", "HEAD"]).optional().await?;
        let is_same_branch = branch.unwrap_or(b"-".into()) == sent_branch.as_bytes();
        Ok(match &self.own_head {
            _ if head == sent && is_same_branch => Course::Stay,
            _ if self.is_under_way => Course::FallBehind { is_fetched: false },
            None => Course::Follow,
            Some(own) if repository.has_merged(own).await => Course::Follow,
            Some(own) if is_same_branch || repository.has_merged(&sent).await => {
                Course::FallBehind { is_fetched: repository.holds(own).await }
            }
            Some(_) => Course::Parted,
        })
    }
}
