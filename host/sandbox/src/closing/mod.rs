//! A sandbox's end. Its work is saved first, or else it is left asleep.

pub mod work;

use std::time::Duration;

use futures_util::future::join_all;
use host_runtime::{
    Control, Disposal, Ending, Environment, Error, ErrorKind, Lease, LeaseRequest, LeaseState,
    LeaseView, Purpose, Result,
};

use crate::saved::SavedWork;
use crate::workspace::Workspace;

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

pub async fn close(environment: &Environment, lease: &Lease) -> Result<Closed> {
    let Some(view) = with_files(environment, lease).await? else {
        return discard(environment, lease).await;
    };
    let saving = async {
        stop_commands(environment, &view).await?;
        save(environment, &view).await
    };
    match saving.await {
        Ok(saved) => end(environment, lease, Disposal::Destroy, saved).await,
        Err(cause) => leave_asleep(environment, lease, Some(cause)).await,
    }
}

pub async fn close_if_unused(environment: &Environment, lease: &Lease) -> Result<Closed> {
    let saved = match with_files(environment, lease).await? {
        Some(view) => save(environment, &view).await,
        None => Ok(None),
    };
    match saved {
        Ok(saved) => end(environment, lease, Disposal::DestroyIfUnused, saved).await,
        Err(cause) => environment.sleep(lease, false).await.map(|()| Closed::Asleep(Some(cause))),
    }
}

pub async fn discard(environment: &Environment, lease: &Lease) -> Result<Closed> {
    end(environment, lease, Disposal::Destroy, None).await
}

pub async fn leave_asleep(
    environment: &Environment,
    lease: &Lease,
    cause: Option<Error>,
) -> Result<Closed> {
    if environment.finish(lease, Disposal::Retain).await == Ok(Ending::Destroyed) {
        return Ok(Closed::Ended(Ending::Destroyed, None));
    }
    // Retaining waits for only a quick sleep, and fails if the runner hangs.
    let Err(mut error) = environment.sleep(lease, true).await else {
        return Ok(Closed::Asleep(cause));
    };
    if let Some(cause) = cause {
        let id = &lease.id;
        error.message = format!(
            "the work in lease {id} could not be saved ({}), nor could it be put to sleep: {}",
            cause.message, error.message
        );
        error.hint = Some(format!("`host-harness lease destroy --force {id}` discards it"));
    }
    Err(error)
}

/// It acts for no holder, so the caller's own hold stays as it is.
pub async fn wake_for_fetching(environment: &Environment, id: &str) -> Result<()> {
    let request = LeaseRequest { purpose: Purpose::Fetch, ..LeaseRequest::by_hand("fetch") };
    environment.resume(&environment.find(id).await?, &request).await.map(drop)
}

/// None if the lease has no files that could be kept: it never started or has ended, or is on a 0.1
/// or stock bridge.
async fn with_files(environment: &Environment, lease: &Lease) -> Result<Option<LeaseView>> {
    let view = match environment.show(&lease.id).await {
        Err(error) if matches!(error.kind, ErrorKind::Unsupported | ErrorKind::LeaseLost) => {
            return Ok(None);
        }
        view => view?,
    };
    let has_files = matches!(view.state, LeaseState::Running | LeaseState::Asleep);
    // Its name may have passed to a later lease.
    Ok(Some(view).filter(|view| has_files && view.lease.generation() == lease.generation()))
}

/// So that nothing is written after the save.
async fn stop_commands(environment: &Environment, view: &LeaseView) -> Result<()> {
    let lease = &view.lease;
    let ids = Vec::from_iter(view.running_commands().map(|command| &command.id));
    if ids.is_empty() {
        return Ok(());
    }
    // One may have ended meanwhile, and one that goes on is found below.
    join_all(ids.iter().map(|id| environment.signal(lease, id, &Control::Cancel))).await;
    let stopped = async {
        while environment.show(&lease.id).await?.running_commands().any(|it| ids.contains(&&it.id))
        {
            tokio::time::sleep(STOP_CHECK).await;
        }
        Ok(())
    };
    let late = || Error::new(ErrorKind::Other, "lease_busy", "its commands did not stop");
    tokio::time::timeout(STOP_LIMIT, stopped).await.map_err(|_| late())?
}

async fn save(environment: &Environment, view: &LeaseView) -> Result<Option<SavedWork>> {
    // Only a resume wakes a lease that has gone back to the files of its last sleep.
    if view.spent_budget().is_some() || view.chain.is_some_and(|it| it.rolled_back_to.is_some()) {
        wake_for_fetching(environment, &view.lease.id).await?;
    }
    work::save(environment, view).await
}

async fn end(
    environment: &Environment,
    lease: &Lease,
    disposal: Disposal,
    saved: Option<SavedWork>,
) -> Result<Closed> {
    let ending = environment.finish(lease, disposal).await?;
    if ending == Ending::Destroyed {
        // What can't be deleted now goes with age.
        _ = Workspace::of(environment, lease).map(|workspace| workspace.forget());
    }
    Ok(Closed::Ended(ending, saved))
}
