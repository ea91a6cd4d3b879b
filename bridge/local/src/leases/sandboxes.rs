//! The tasks that start, find and end a sandbox on this machine.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use bridge_leases::{Launch, Origin, Outcome};
use bridge_runner::lock;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};

use super::table::{Ending, Entry, Leases};
use crate::sandbox::{self, Expiry, Sandbox, now_ms, within};

/// How long a runner whose processes have been started may take to answer.
const FIRST_ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// How a keeper's file says "never".
const NEVER: u64 = u64::MAX;

impl Leases {
    pub(super) async fn start(self: &Arc<Self>, id: &LeaseId, launch: &Launch) -> Ending {
        let folder = self.store.sandbox_folder(id, &launch.generation);
        let unwritable = |error| self.store.failure(&error);
        self.fetch_files(&folder, launch).await?;
        let active_at = now_ms();
        let limit = self.policy.start_limit_ms;
        let expiry =
            Expiry { ends_at: active_at + limit, held_until: NEVER, active_at, idle_ms: NEVER };
        let sandbox = Arc::new(Sandbox::launch(&self.launcher, &folder, launch, expiry).await?);
        if let Some(entry) = lock(&self.table).entries.get_mut(id) {
            entry.sandbox = Some(sandbox.clone());
            entry.expiry = None;
            tell_keeper(id, entry);
        }
        let status = match within(FIRST_ANSWER_LIMIT, sandbox.runner.status()).await {
            Ok(status) => status,
            Err(error) => {
                self.launcher.isolations.note_failure();
                return Err(sandbox.give_up(&error.message).await);
            }
        };
        sandbox.remember(status.boot_id).map_err(unwritable)?;
        if let Some(Origin::Snapshot { .. } | Origin::Fork { .. }) = launch.origin {
            // Under the lock, as `tell_keeper` is.
            let _table = lock(&self.table);
            sandbox.release_files().map_err(unwritable)?;
        }
        Ok(running(&sandbox))
    }

    /// Leaves in the sandbox's folder the files that it is to start with, or no folder.
    async fn fetch_files(&self, folder: &Path, launch: &Launch) -> Result<(), ErrorBody> {
        let copies = &self.launcher.copies;
        let unwritable = |error| self.store.failure(&error);
        match &launch.origin {
            None => return sandbox::clear(folder).await.map_err(unwritable),
            Some(Origin::Own { .. }) => return Ok(()),
            Some(Origin::Snapshot { key, .. }) => {
                copies.make(&copies.folder(key), &launch.generation, false).await?;
            }
            Some(Origin::Fork { .. }) => {}
        }
        let copy = copies.folder(&launch.generation);
        // An earlier try may have moved it already.
        if fs::exists(&copy).map_err(unwritable)? {
            sandbox::clear(folder).await.map_err(unwritable)?;
            fs::rename(copy, folder).map_err(unwritable)?;
        }
        Ok(())
    }

    pub(super) async fn find(self: &Arc<Self>, id: &LeaseId, generation: &Generation) -> Outcome {
        if let Some(sandbox) = self.sandbox(id) {
            return running(&sandbox);
        }
        let folder = self.store.sandbox_folder(id, generation);
        let (cause, at) = sandbox::last_stop(&folder);
        // A wake may have been cut short before its runner answered. If this fails, that keeper
        // still ends at its deadline. It also keeps files that an earlier release would not have.
        let _ = sandbox::halt(&folder).await;
        Outcome::Stopped { cause, at, kept: sandbox::handle(&folder) }
    }

    pub(super) async fn watch(&self, id: &LeaseId, generation: &Generation) -> Outcome {
        let folder = self.store.sandbox_folder(id, generation);
        let (cause, at) = match self.sandbox(id) {
            Some(sandbox) => {
                let cause = sandbox.gone().await;
                if let Some(entry) = lock(&self.table).entries.get_mut(id) {
                    entry.sandbox.take_if(|it| Arc::ptr_eq(it, &sandbox));
                }
                (cause, None)
            }
            None => sandbox::last_stop(&folder),
        };
        Outcome::Stopped { cause, at, kept: sandbox::handle(&folder) }
    }

    /// Done only once the generation has no process.
    pub(super) async fn stop(&self, id: &LeaseId, generation: &Generation) -> Ending {
        let folder = self.store.sandbox_folder(id, generation);
        self.ended(id, &folder, "stopped", sandbox::halt(&folder).await)
    }

    /// Done only once the generation has no process, no folder and no copy.
    pub(super) async fn destroy(&self, id: &LeaseId, generation: &Generation) -> Ending {
        let folder = self.store.sandbox_folder(id, generation);
        // The id may have a later generation's sandbox by now.
        if let Some(sandbox) = self.sandbox(id).filter(|it| it.folder == folder) {
            sandbox.end().await;
        }
        let removed = async {
            self.launcher.copies.remove(generation).await?;
            sandbox::clear(&folder).await
        };
        self.ended(id, &folder, "removed", removed.await)
    }

    fn ended(&self, id: &LeaseId, folder: &Path, how: &str, result: io::Result<()>) -> Ending {
        if let Err(error) = result {
            let message = format!("{} can't be {how}: {error}", folder.display());
            return Err(ErrorBody::new(ErrorCode::Unavailable, message));
        }
        if let Some(entry) = lock(&self.table).entries.get_mut(id) {
            entry.sandbox.take_if(|it| it.folder == folder);
        }
        Ok(Outcome::Done)
    }
}

/// The keeper's file may be newer than the record, which activity doesn't rewrite and a full disk can't.
fn running(sandbox: &Sandbox) -> Outcome {
    let expiry = sandbox.expiry.read().ok();
    Outcome::Running {
        isolation: Some(sandbox.isolation),
        has_gateway: Some(sandbox.orders.has_gateway()),
        active_at: expiry.map(|expiry| expiry.active_at),
        abandoned_at: expiry.map(|expiry| expiry.held_until).filter(|until| *until != NEVER),
    }
}

/// Tells a lease's keeper when to end it, should no bridge be there to, and whether to keep its files.
pub(super) fn tell_keeper(id: &LeaseId, entry: &mut Entry) {
    let (Some(sandbox), Some(backstop)) = (&entry.sandbox, entry.machine.backstop()) else {
        return;
    };
    let expiry = Expiry {
        ends_at: backstop.ends_at.unwrap_or(NEVER),
        held_until: backstop.abandoned_at.unwrap_or(NEVER),
        active_at: backstop.active_at,
        idle_ms: backstop.idle_ms.unwrap_or(NEVER),
    };
    let kept = if backstop.keeps_files { sandbox.keep_files() } else { Ok(()) };
    if entry.expiry.replace(expiry) != Some(expiry)
        && let Err(error) = sandbox.expiry.write(expiry).and(kept)
    {
        tracing::warn!(lease = %id, event = "save_failed", "its keeper can't be told when to end it, or to keep its files: {error}");
    }
}
