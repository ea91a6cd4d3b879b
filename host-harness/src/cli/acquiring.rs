//! Waiting for new leases, so that a signal halfway leaves none behind.

use std::time::Duration;

use anyhow::Result;
use host_harness::{Ending, Environment, Grant, Lease, LeaseRequest, Purpose};

use super::interrupts::Interrupts;
use super::shape::overlay::SETUP_SCRIPT;
use super::shape::wanted::Wanted;
use super::target::Target;
use super::{print, progress, random};

/// The run id of leases that a person acquires.
pub const RUN: &str = "cli";
/// A bridge holds an acquire for up to 5 s, in which it may yet make a lease that nobody hears of.
const LAST_REQUEST: Duration = Duration::from_millis(5500);

/// None after a signal. A sandbox that was on its way is then destroyed, unless a second comes.
pub async fn acquire(
    target: &Target,
    environment: &Environment,
    mut request: LeaseRequest,
    purpose: Purpose,
    wanted: &Wanted,
    interrupts: &mut Interrupts,
) -> Result<Option<Grant>> {
    let sets_up = target.config[SETUP_SCRIPT].is_string();
    if sets_up {
        // The script may run for an hour, so after a signal the lease is found by this instead.
        request.run_id = format!("{RUN}-{}", random::hex::<4>()?);
    }
    let what =
        if sets_up { "starting a sandbox, after its set-up script" } else { "starting a sandbox" };
    let acquiring = wanted.acquire(environment, &target.config, &request, purpose);
    let mut acquiring = Box::pin(progress::during(what, acquiring));
    if let Some(grant) = interrupts.unless(&mut acquiring).await {
        return Ok(Some(grant?));
    }
    say_waiting("the sandbox");
    if sets_up {
        drop(acquiring);
        let finding = async {
            tokio::time::sleep(LAST_REQUEST).await;
            waiting_lease(environment, &request, wanted).await
        };
        if let Some(lease) = interrupts.unless(finding).await.transpose()?.flatten() {
            destroy(environment, &lease, interrupts).await;
        }
        print::remark("note", "a set-up script that has begun runs on, and its result is kept");
    } else if let Some(Ok(grant)) = interrupts.unless(acquiring).await {
        _ = interrupts.unless(environment.release(&grant.lease, false)).await;
    }
    Ok(None)
}

/// The lease that this request made, but not the script's own, which others may be waiting for.
async fn waiting_lease(
    environment: &Environment,
    request: &LeaseRequest,
    wanted: &Wanted,
) -> Result<Option<Lease>> {
    let mut after = None;
    loop {
        let page = environment.list(after.as_deref(), 1000, false).await?;
        let ours = page.entries.into_iter().find(|entry| {
            let id = &entry.lease.id;
            entry.owner.run_id.as_ref() == Some(&request.run_id)
                && (id.contains(&request.run_id) || wanted.name.as_ref() == Some(id))
        });
        if ours.is_some() || page.next.is_none() {
            return Ok(ours.map(|entry| entry.lease));
        }
        after = page.next;
    }
}

pub fn say_waiting(for_what: &str) {
    let second = "interrupt again to leave it to expire";
    print::remark("note", format!("waiting for {for_what}, to destroy it; {second}"));
}

/// The command's own status matters more than a failure here, which is only reported.
pub async fn destroy(environment: &Environment, lease: &Lease, interrupts: &mut Interrupts) {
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
