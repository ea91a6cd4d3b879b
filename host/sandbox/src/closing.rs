//! A sandbox's end. Its work is saved first, or else it is left asleep.

use std::time::Duration;

use futures_util::future::{TryFutureExt, join_all};
use host_runtime::{Control, Disposal, Ending, Error, LeaseState, LeaseView, Result};

use crate::sandbox::Sandbox;
use crate::saved::SavedWork;
use crate::work;

/// A save is made again if another client starts a command during it.
const ATTEMPTS: u32 = 3;
/// Well over the runner's grace between TERM and KILL.
const STOP_LIMIT: Duration = Duration::from_secs(15);
const STOP_CHECK: Duration = Duration::from_millis(20);

/// What has become of a sandbox.
#[derive(Clone, Debug)]
pub enum Closed {
    /// With the work of which it had the only copy, if it had any.
    Ended(Ending, Option<SavedWork>),
    /// With the reason that its work could not be saved, if that was tried.
    Asleep(Option<Error>),
}

impl Closed {
    /// The one line that tells a person where the work of lease `id` is; none if there was none.
    pub fn note(&self, id: &str) -> Option<String> {
        let uses =
            format!("`--lease {id}` wakes it, and `host-harness lease destroy {id}` ends it");
        match self {
            Self::Ended(_, saved) => Some(format!(
                "work that was never pulled is saved: {}",
                saved.as_ref()?.how_to_get()
            )),
            Self::Asleep(None) => Some(format!("the sandbox sleeps; {uses}")),
            Self::Asleep(Some(cause)) => Some(format!(
                "the sandbox sleeps, since its work could not be saved ({}); `--lease {id}` wakes it, and `host-harness lease destroy --force {id}` discards it",
                cause.message.replace('\n', "; ")
            )),
        }
    }
}

impl Sandbox {
    /// Ends the sandbox. Its commands are stopped, and files and commits that were never brought back
    /// are saved. If they can't be, it is left asleep. This may be dropped at any point, and then
    /// [`leave_asleep`](Self::leave_asleep) is the quickest way out.
    pub async fn close(&self) -> Result<Closed> {
        let mut attempts = 1..ATTEMPTS;
        let cause = loop {
            let attempt = self.attempt();
            let Some(view) = attempt.with_files().await? else {
                return self.end(Disposal::Destroy, None).await;
            };
            let saving = self.stop_commands(&view).and_then(|()| attempt.save(&view));
            let saved = match saving.await {
                Ok(saved) => saved,
                Err(cause) => break cause,
            };
            match attempt.end(Disposal::Destroy, saved.clone()).await {
                Err(cause) if cause.code == "lease_busy" => {
                    // It is out of date, and the sandbox still has it all.
                    saved.map(SavedWork::delete).transpose()?;
                    if attempts.next().is_none() {
                        break cause;
                    }
                }
                ended => return ended,
            }
        };
        match self.leave_asleep().await {
            Ok(Closed::Asleep(_)) => Ok(Closed::Asleep(Some(cause))),
            Ok(ended) => Ok(ended),
            Err(mut error) => {
                let id = self.id();
                error.message = format!(
                    "the work in lease {id} could not be saved ({}), nor could it be put to sleep: {}",
                    cause.message, error.message
                );
                Err(error
                    .with_hint(format!("`host-harness lease destroy --force {id}` discards it")))
            }
        }
    }

    /// The same, except that a lease which is held, or runs a command, stays as it is.
    pub async fn close_if_unused(&self) -> Result<Closed> {
        let attempt = self.attempt();
        let Some(view) = attempt.with_files().await? else {
            return Ok(Closed::Ended(Ending::Kept, None));
        };
        match attempt.save(&view).await {
            Ok(saved) => attempt.end(Disposal::DestroyIfUnused, saved).await,
            Err(cause) => {
                self.environment().sleep(self.lease(), false).await?;
                Ok(Closed::Asleep(Some(cause)))
            }
        }
    }

    /// Stops its commands, gives up its hold and keeps its files.
    pub async fn leave_asleep(&self) -> Result<Closed> {
        if self.environment().finish(self.lease(), Disposal::Retain).await == Ok(Ending::Destroyed)
        {
            return Ok(Closed::Ended(Ending::Destroyed, None));
        }
        // Retaining waits for only a quick sleep, and fails if the runner hangs.
        self.environment().sleep(self.lease(), true).await.map(|()| Closed::Asleep(None))
    }

    /// Ends the sandbox, with whatever work is in it or in its history. Once its lease has ended and
    /// has no history, that goes for the history which an earlier lease of its id left.
    pub async fn discard(&self) -> Result<Closed> {
        if let Ok(view) = self.environment().show(self.id()).await
            && let Some(kept) = &view.history.kept
            && (kept.lease.generation() == self.lease().generation() || view.end_reason.is_some())
        {
            self.environment().discard_history(&kept.lease).await?;
        }
        self.end(Disposal::Destroy, None).await
    }

    /// A handle whose destroy is refused if anyone else has started a command since it looked.
    fn attempt(&self) -> Self {
        Self::of(&self.environment().for_closing(), self.lease().clone())
    }

    /// None if the lease has no files that could be kept: it never started or has ended, or is on a
    /// 0.1 or stock bridge.
    async fn with_files(&self) -> Result<Option<LeaseView>> {
        let view = self.environment().show_if_known(self.id()).await?;
        let view = view.filter(|it| matches!(it.state, LeaseState::Running | LeaseState::Asleep));
        // Its name may have passed to a later lease.
        Ok(view.filter(|it| it.lease.generation() == self.lease().generation()))
    }

    /// So that nothing is written after the save.
    async fn stop_commands(&self, view: &LeaseView) -> Result<()> {
        let environment = self.environment();
        let mut ids = Vec::from_iter(view.running_commands().map(|command| &command.id));
        // One may have ended meanwhile, and one that goes on is found below.
        join_all(ids.iter().map(|id| environment.signal(&view.lease, id, &Control::Cancel))).await;
        let stopped = async {
            while !ids.is_empty() {
                tokio::time::sleep(STOP_CHECK).await;
                let now = environment.show(self.id()).await?;
                ids.retain(|id| now.running_commands().any(|command| command.id == **id));
            }
            Ok(())
        };
        let late = |_| Error::other("lease_busy", "its commands did not stop");
        tokio::time::timeout(STOP_LIMIT, stopped).await.map_err(late)?
    }

    async fn save(&self, view: &LeaseView) -> Result<Option<SavedWork>> {
        // Only a resume wakes a lease that has gone back to the files of its last sleep.
        if view.spent_budget().is_some() || view.is_rolled_back() {
            self.wake_for_fetching().await?;
        }
        work::save(self.environment(), view).await
    }

    /// A pull from a history needs the record of what was synced.
    async fn leaves_history(&self) -> bool {
        if !self.workspace().is_ok_and(|workspace| workspace.has_record()) {
            return false;
        }
        let view = self.environment().show_if_known(self.id()).await;
        view.map_or(true, |view| view.is_some_and(|view| view.history.kept.is_some()))
    }

    async fn end(&self, disposal: Disposal, saved: Option<SavedWork>) -> Result<Closed> {
        let ending = self.environment().finish(self.lease(), disposal).await?;
        if ending == Ending::Destroyed && !self.leaves_history().await {
            // What can't be deleted now goes with age.
            _ = self.workspace().map(|workspace| workspace.forget());
        }
        Ok(Closed::Ended(ending, saved))
    }
}
