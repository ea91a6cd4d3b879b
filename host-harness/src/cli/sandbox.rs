//! A sandbox for the length of one subcommand, which leaves nothing behind however it ends.

use std::pin::pin;

use anyhow::Result;
use host_harness::{Ending, Environment, Grant, Lease, LeaseRequest, Purpose, Renewal, Tenure};

use super::global::Outcome;
use super::interrupts::Interrupts;
use super::shape::options::Wanted;
use super::target::Target;
use super::{lookup, print, progress};

/// The run id of leases that a person acquires.
pub const RUN: &str = "cli";

/// Runs `work` on the lease `id`, or on a new one, which must have what is `wanted`. A new held lease
/// is destroyed afterwards, and any other new lease only if the work did not succeed.
pub async fn with(
    target: Target,
    id: Option<&str>,
    wanted: Wanted,
    tenure: Tenure,
    work: impl AsyncFnOnce(&Environment, &Lease, &mut Interrupts) -> Outcome,
) -> Outcome {
    let interrupts = &mut Interrupts::catch()?;
    let environment = &target.environment();
    let outcome = match id {
        Some(id) => match interrupts.unless(find_suitable(environment, id, &wanted)).await {
            Some(lease) => work(environment, &lease?, interrupts).await,
            None => Ok(0),
        },
        None => match acquire(
            environment,
            &LeaseRequest { tenure, ..LeaseRequest::for_run(RUN) },
            Purpose::Command,
            wanted,
            interrupts,
        )
        .await?
        {
            Some(Grant { lease, renew_in_ms, .. }) => {
                let renewal =
                    renew_in_ms.map(|ms| Renewal::start(environment.clone(), lease.clone(), ms));
                let outcome = async {
                    environment.realize_workspace(&lease, None).await?;
                    work(environment, &lease, interrupts).await
                };
                let outcome = outcome.await;
                drop(renewal);
                if tenure == Tenure::Held || outcome.is_err() || interrupts.status().is_some() {
                    destroy(environment, &lease, interrupts).await;
                }
                outcome
            }
            None => Ok(0),
        },
    };
    interrupts.status().map_or(outcome, Ok)
}

async fn find_suitable(environment: &Environment, id: &str, wanted: &Wanted) -> Result<Lease> {
    let lease = lookup::lease(environment, id).await?;
    environment.check_spec(&lease, &wanted.spec).await?;
    Ok(lease)
}

/// None after a signal. A sandbox that was on its way is then waited for and destroyed, unless a
/// second signal comes.
pub async fn acquire(
    environment: &Environment,
    request: &LeaseRequest,
    purpose: Purpose,
    Wanted { spec, name }: Wanted,
    interrupts: &mut Interrupts,
) -> Result<Option<Grant>> {
    let acquiring = environment.acquire_with(request, purpose, &spec, name.as_deref());
    let mut acquiring = pin!(progress::during("starting a sandbox", acquiring));
    if let Some(grant) = interrupts.unless(&mut acquiring).await {
        return Ok(Some(grant?));
    }
    print::remark(
        "note",
        "waiting for the sandbox, to destroy it; interrupt again to leave it to expire",
    );
    if let Some(Ok(grant)) = interrupts.unless(acquiring).await {
        _ = interrupts.unless(environment.release(&grant.lease, false)).await;
    }
    Ok(None)
}

/// The command's own status matters more than a failure here, which is only reported.
async fn destroy(environment: &Environment, lease: &Lease, interrupts: &mut Interrupts) {
    let cause = match interrupts
        .unless(progress::during("destroying the sandbox", environment.destroy(lease)))
        .await
    {
        Some(Ok(Ending::Destroyed | Ending::Unconfirmed)) => return,
        Some(Ok(other)) => format!("it was {}", other.as_str()),
        Some(Err(error)) => error.message,
        None => "interrupted".into(),
    };
    print::remark("warning", format!("the sandbox may still exist ({cause})"));
    print::remark(
        "  hint",
        format!("it will expire by itself; `host-harness lease destroy {}` ends it now", lease.id),
    );
}
