//! Finding the lease that a person typed: a name, an id, or the start of an id.

use anyhow::Result;
use host_harness::forward::refuse_ended;
use host_harness::words::kept_in_words;
use host_harness::{
    Environment, Error, ErrorKind, History, Isolation, Lease, LeaseView, Sandbox, SavedWork,
};

use super::{print, progress};

/// Where a lease's work is.
pub enum Work {
    Live(Box<Sandbox>),
    Saved(SavedWork),
    /// A step of a history.
    Past(Box<History>, u64),
}

pub async fn lease(environment: &Environment, typed: &str) -> Result<Lease> {
    look_up(environment, typed, environment.find(typed)).await
}

pub async fn sandbox(environment: &Environment, typed: &str) -> Result<Sandbox> {
    Ok(Sandbox::of(environment, lease(environment, typed).await?))
}

pub async fn view(environment: &Environment, typed: &str) -> Result<LeaseView> {
    look_up(environment, typed, environment.show(typed)).await
}

/// The lease, with its view unless it is on a 0.1 or stock bridge.
pub async fn lease_and_view(
    environment: &Environment,
    typed: &str,
) -> Result<(Lease, Option<LeaseView>)> {
    let finding = async {
        match environment.show(typed).await {
            Err(error) if error.kind == ErrorKind::Unsupported => {
                Ok((environment.find(typed).await?, None))
            }
            view => view.map(|view| (view.lease.clone(), Some(view))),
        }
    };
    look_up(environment, typed, finding).await
}

/// Oldest first.
pub fn saved(environment: &Environment, typed: &str) -> Result<Vec<SavedWork>> {
    let found = environment.state_folder().map(|state| SavedWork::named(state, typed));
    Ok(found.transpose()?.unwrap_or_default())
}

pub async fn history(environment: &Environment, typed: &str) -> Result<History> {
    let history = History::of_view(environment, view(environment, typed).await?);
    Ok(progress::during("reading the history", history).await?)
}

/// The step `at`, or else the last one if the lease's sandbox has gone with its work.
pub async fn past(
    environment: &Environment,
    typed: &str,
    at: Option<u64>,
) -> Result<Option<(Box<History>, u64)>> {
    let mut step = at;
    if at.is_none()
        && !typed.contains('@')
        && let Some(view) = environment.show_if_known(typed).await?
    {
        let has_gone = view.end_reason.is_some() || view.is_rolled_back();
        step = view.own_kept_step().filter(|_| has_gone).map(|kept| kept.step);
        match step {
            Some(step) => print::note(format!(
                "the sandbox of {} has gone, so this is step {step} of its history",
                view.lease.id
            )),
            None => view.history.kept.iter().map(kept_in_words).for_each(print::note),
        }
        if let Some(cause) = view.history.trouble.filter(|_| step.is_some()) {
            print::warning(print::harmless(&format!("its last changes may be missing: {cause}")));
        }
    }
    let Some(step) = step else { return Ok(None) };
    Ok(Some((history(environment, typed).await?.into(), step)))
}

/// The sandbox if it lives, and otherwise its history or what was last saved from it.
pub async fn work(environment: &Environment, typed: &str, at: Option<u64>) -> Result<Work> {
    if let Some((history, step)) = past(environment, typed, at).await? {
        return Ok(Work::Past(history, step));
    }
    let mut saved = saved(environment, typed)?;
    let work = match saved.pop() {
        Some(latest) if typed.contains('@') || !lives(environment, typed).await? => {
            Work::Saved(latest)
        }
        None if typed.contains('@') => return Err(not_saved(typed)),
        latest => {
            saved.extend(latest);
            let (lease, view) = lease_and_view(environment, typed).await?;
            view.iter().try_for_each(refuse_ended)?;
            Work::Live(Sandbox::of(environment, lease).into())
        }
    };
    if !saved.is_empty() {
        let names = Vec::from_iter(saved.iter().map(SavedWork::name)).join(", ");
        print::note(format!("earlier leases of that name left work too: {names}"));
    }
    Ok(work)
}

/// For a lease that is not live: fails, and says where its work is, if any was saved.
pub fn refuse_saved(environment: &Environment, typed: &str) -> Result<()> {
    let Some(saved) = saved(environment, typed)?.pop() else { return Ok(()) };
    let message =
        format!("lease {} has ended, and its work is saved as {}", saved.lease, saved.name());
    Err(Error::new(ErrorKind::LeaseLost, "lease_lost", message)
        .with_hint(saved.how_to_get())
        .into())
}

pub fn refuse_other_isolation(view: &LeaseView, wanted: Option<Isolation>) -> Result<()> {
    match wanted {
        Some(wanted) if ![wanted, Isolation::Container].contains(&view.isolation) => {
            Err(print::refusal(
                format!(
                    "the commands of lease {} are {}",
                    view.lease.id,
                    view.isolation.in_words()
                ),
                "a lease keeps its isolation: leave --isolation out, or acquire another lease with it",
            ))
        }
        _ => Ok(()),
    }
}

pub fn not_saved(typed: &str) -> anyhow::Error {
    print::refusal(
        format!("no work is saved as {typed}"),
        "`host-harness lease list` shows what is",
    )
}

pub async fn lives(environment: &Environment, typed: &str) -> Result<bool> {
    Ok(environment.show_if_known(typed).await?.is_some_and(|view| view.end_reason.is_none()))
}

async fn look_up<T>(
    environment: &Environment,
    typed: &str,
    call: impl Future<Output = host_harness::Result<T>>,
) -> Result<T> {
    match progress::during("finding the lease", call).await {
        Err(error) if error.kind == ErrorKind::LeaseLost => {
            refuse_saved(environment, typed)?;
            let message = format!(
                "this bridge never had a lease {typed}, or it ended too long ago to be remembered"
            );
            let hint = "`host-harness lease list` shows its leases; for a lease on another bridge, add that bridge's --config";
            Err(Error::new(error.kind, &error.code, message).with_hint(hint).into())
        }
        found => Ok(found?),
    }
}
