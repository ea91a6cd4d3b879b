//! A sandbox for the length of one subcommand, which leaves nothing behind however it ends.

use std::cell::Cell;

use anyhow::Result;
use host_harness::{Ending, Environment, Grant, Lease, LeaseRequest, Purpose, Renewal, Tenure};

use super::acquiring::{self, RUN};
use super::global::Outcome;
use super::interrupts::Interrupts;
use super::shape::overlay::{MAX_COST, budget_of};
use super::shape::wanted::Wanted;
use super::target::{SLOW_CALL, Target};
use super::{budget, leased, lookup, print, progress};

/// What becomes of a new lease when the work is over.
#[derive(Clone, Copy)]
pub enum Afterwards<'a> {
    Destroy,
    /// It stays, if the work succeeded.
    Leave,
    /// It is put to sleep if the work has set this by then, and is destroyed if not.
    SleepIfUsed(&'a Cell<bool>),
}

/// Runs `work` on the lease `id`, or on a new one, which must have what is `wanted`.
pub async fn with(
    target: &Target,
    id: Option<&str>,
    wanted: &Wanted,
    afterwards: Afterwards<'_>,
    work: impl AsyncFnOnce(&Environment, &Lease, &mut Interrupts) -> Outcome,
) -> Outcome {
    let interrupts = &mut Interrupts::catch()?;
    let environment = &target.environment();
    let outcome = match id {
        Some(id) => match interrupts.unless(find_suitable(target, id, wanted)).await {
            Some(found) => {
                let (lease, has_budget) = found?;
                let working = work(environment, &lease, interrupts);
                let id = has_budget.then_some(&*lease.id);
                let outcome = budget::watching(environment, id, working).await;
                budget::unless_spent(environment, id, outcome, interrupts).await
            }
            None => Ok(0),
        },
        None => with_new(target, wanted, afterwards, interrupts, work).await,
    };
    interrupts.status().map_or(outcome, Ok)
}

async fn with_new(
    target: &Target,
    wanted: &Wanted,
    afterwards: Afterwards<'_>,
    interrupts: &mut Interrupts,
    work: impl AsyncFnOnce(&Environment, &Lease, &mut Interrupts) -> Outcome,
) -> Outcome {
    let environment = &target.environment();
    let tenure =
        if matches!(afterwards, Afterwards::Leave) { Tenure::UntilIdle } else { Tenure::Held };
    let request = LeaseRequest { tenure, ..LeaseRequest::for_run(RUN) };
    let acquired =
        acquiring::acquire(target, environment, request, Purpose::Command, wanted, interrupts);
    let Some(Grant { lease, renew_in_ms, .. }) = acquired.await? else { return Ok(0) };
    let renewal = renew_in_ms.map(|ms| Renewal::start(environment.clone(), lease.clone(), ms));
    let outcome = async {
        environment.realize_workspace(&lease, None).await?;
        work(environment, &lease, interrupts).await
    };
    let outcome = outcome.await;
    drop(renewal);
    let budgeted = budget_of(&target.config).map(|_| &*lease.id);
    let outcome = budget::unless_spent(environment, budgeted, outcome, interrupts).await;
    match afterwards {
        Afterwards::Leave if outcome.is_ok() && interrupts.status().is_none() => {}
        Afterwards::SleepIfUsed(used) if used.get() => {
            retain(environment, &lease, interrupts).await
        }
        _ => acquiring::destroy(environment, &lease, interrupts).await,
    }
    outcome
}

/// The lease, awake, and whether it has a budget.
async fn find_suitable(target: &Target, id: &str, wanted: &Wanted) -> Result<(Lease, bool)> {
    let (lease, details) = lookup::lease_with_details(&target.environment(), id).await?;
    let mut target = target.for_existing(details.as_ref())?;
    let (environment, gets_budget) =
        (&target.environment(), wanted.overlay.budget_nano_usd.is_some());
    if gets_budget {
        target.config[MAX_COST].take();
    }
    target.environment().check_spec(&lease, &wanted.spec).await?;
    leased::check_secrets(environment, &lease, &wanted.overlay).await?;
    if gets_budget {
        progress::during("resuming the sandbox", leased::give_budget(environment, &lease)).await?;
    } else if details.as_ref().is_some_and(leased::is_asleep) {
        progress::during("waking the sandbox", leased::wake(environment, &lease)).await?;
    }
    Ok((lease, gets_budget || details.is_some_and(|details| details.budget.is_some())))
}

/// The command's own status matters more than a failure here, which is only reported.
async fn retain(environment: &Environment, lease: &Lease, interrupts: &mut Interrupts) {
    let (id, patient) = (&lease.id, environment.clone().limited_to(SLOW_CALL));
    let retaining = progress::during("saving the sandbox's files", patient.retain(lease));
    let cause = match interrupts.unless(retaining).await {
        Some(Ok(Ending::Destroyed)) => {
            return print::remark("warning", format!("lease {id} has ended"));
        }
        Some(Ok(_)) => {
            let uses =
                format!("`--lease {id}` wakes it, and `host-harness lease destroy {id}` ends it");
            return print::remark("note", format!("the sandbox sleeps; {uses}"));
        }
        Some(Err(error)) => error.message,
        None => "interrupted".into(),
    };
    print::remark("warning", format!("the sandbox may still be running ({cause})"));
    print::remark("  hint", format!("`host-harness lease sleep {id}` tries again"));
}
