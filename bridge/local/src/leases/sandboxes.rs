//! The tasks that start, find and end a sandbox on this machine.

use std::sync::Arc;
use std::time::Duration;

use bridge_leases::{Launch, Outcome};
use bridge_runner::lock;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::StopCause;

use super::table::{Entry, Leases};
use crate::sandbox::{self, Expiry, Sandbox, now_ms, within};

/// How long a runner whose processes have been started may take to answer.
const FIRST_ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// How a keeper's file says "never".
const NEVER: u64 = u64::MAX;

impl Leases {
    pub(super) async fn start(&self, id: &LeaseId, launch: &Launch) -> Outcome {
        match self.boot(id, launch).await {
            Ok(sandbox) => found(Some(&sandbox)),
            Err(error) => Outcome::Failed { error },
        }
    }

    async fn boot(&self, id: &LeaseId, launch: &Launch) -> Result<Arc<Sandbox>, ErrorBody> {
        let folder = self.store.sandbox_folder(id, &launch.generation);
        sandbox::clear(&folder).await.map_err(|error| self.store.failure(&error))?;
        let (active_at, limit) = (now_ms(), self.policy.start_limit_ms);
        let expiry =
            Expiry { ends_at: active_at + limit, held_until: NEVER, active_at, idle_ms: NEVER };
        let sandbox =
            Arc::new(Sandbox::launch(&self.launcher, &folder, &launch.spec, expiry).await?);
        if let Some(entry) = lock(&self.table).entries.get_mut(id) {
            (entry.sandbox, entry.expiry) = (Some(sandbox.clone()), None);
            tell_keeper(id, entry);
        }
        let status = match within(FIRST_ANSWER_LIMIT, sandbox.runner.status()).await {
            Ok(status) => status,
            Err(error) => {
                sandbox.end().await;
                let cause = sandbox.complaint().unwrap_or(error.message);
                let message = format!("the sandbox could not be started: {cause}");
                return Err(ErrorBody::new(ErrorCode::InternalError, message));
            }
        };
        sandbox.remember(status.boot_id).map_err(|error| self.store.failure(&error))?;
        Ok(sandbox)
    }

    /// Done only once the generation has no process and no folder.
    pub(super) async fn destroy(&self, id: &LeaseId, generation: &Generation) -> Outcome {
        if let Some(sandbox) = self.sandbox(id) {
            sandbox.end().await;
        }
        let folder = self.store.sandbox_folder(id, generation);
        if let Err(error) = sandbox::clear(&folder).await {
            let message = format!("{} can't be removed: {error}", folder.display());
            return Outcome::Failed { error: ErrorBody::new(ErrorCode::Unavailable, message) };
        }
        lock(&self.table).entries.entry(id.clone()).and_modify(|entry| entry.sandbox = None);
        Outcome::Done
    }
}

/// The keeper's file may be newer than the record, which activity doesn't rewrite and a full disk can't.
pub(super) fn found(sandbox: Option<&Sandbox>) -> Outcome {
    let Some(sandbox) = sandbox else { return Outcome::Stopped { cause: StopCause::Unknown } };
    let expiry = sandbox.expiry.read().ok();
    Outcome::Running {
        isolation: Some(sandbox.isolation.clone()),
        active_at: expiry.map(|expiry| expiry.active_at),
        abandoned_at: expiry.map(|expiry| expiry.held_until).filter(|until| *until != NEVER),
    }
}

/// Tells a lease's keeper when to end it, should no bridge be there to.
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
    if entry.expiry.replace(expiry) != Some(expiry)
        && let Err(error) = sandbox.expiry.write(expiry)
    {
        tracing::warn!(lease = %id, event = "save_failed", "its keeper's deadlines can't be written: {error}");
    }
}
