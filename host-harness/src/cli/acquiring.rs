//! Waiting for new leases, so that a signal halfway leaves none behind.

use std::time::Duration;

use anyhow::Result;
use host_harness::{Disposal, Environment, Lease, LeaseRequest, Sandbox, random};

use super::interrupts::Interrupts;
use super::local::prepare;
use super::parting::{self, Afterwards};
use super::target::Target;
use super::{print, progress};

/// The run id of leases that a person acquires.
pub const RUN: &str = "cli";
/// A bridge holds an acquire for up to 5 s, in which it may yet make a lease that nobody hears of.
const LAST_REQUEST: Duration = Duration::from_millis(5500);

/// None after a signal. A sandbox that was on its way is then destroyed, unless a second comes.
/// `env` has the variables of its first command.
pub async fn open(
    target: &Target,
    mut request: LeaseRequest,
    env: &[(String, String)],
    interrupts: &mut Interrupts,
) -> Result<Option<Sandbox>> {
    let environment = &target.environment;
    let assessment = environment.assess(&request).await?;
    if target.is_local {
        let preparing = prepare::new_sandbox(environment, &request.spec, env);
        let Some(()) = interrupts.unless(preparing).await.transpose()? else { return Ok(None) };
    }
    let sets_up = assessment.runs_script;
    if sets_up {
        // The script may run for an hour, so after a signal the lease is found by this instead.
        request.run_id = format!("{RUN}-{}", random::hex::<4>()?);
    }
    let what =
        if sets_up { "starting a sandbox, after its set-up script" } else { "starting a sandbox" };
    let mut opening = Box::pin(progress::during(what, Sandbox::open(environment, &request)));
    if let Some(sandbox) = interrupts.unless(&mut opening).await {
        return Ok(Some(sandbox?));
    }
    say_waiting("the sandbox");
    if sets_up {
        drop(opening);
        let finding = async {
            tokio::time::sleep(LAST_REQUEST).await;
            waiting_lease(environment, &request).await
        };
        if let Some(lease) = interrupts.unless(finding).await.transpose()?.flatten() {
            parting::part(&Sandbox::of(environment, lease), Afterwards::Discard, interrupts).await;
        }
        print::note("a set-up script that has begun runs on, and its result is kept");
    } else if let Some(Ok(sandbox)) = interrupts.unless(opening).await {
        _ = interrupts.unless(environment.finish(sandbox.lease(), Disposal::Release)).await;
    }
    Ok(None)
}

/// The lease that this request made, but not the script's own, which others may be waiting for.
async fn waiting_lease(environment: &Environment, request: &LeaseRequest) -> Result<Option<Lease>> {
    let mut after = None;
    loop {
        let page = environment.list(after.as_deref(), 1000, false).await?;
        let ours = page.leases.into_iter().find(|view| {
            let id = &view.lease.id;
            view.owner.run_id.as_ref() == Some(&request.run_id)
                && (id.contains(&request.run_id) || request.name.as_ref() == Some(id))
        });
        if ours.is_some() || page.next.is_none() {
            return Ok(ours.map(|view| view.lease));
        }
        after = page.next;
    }
}

pub fn say_waiting(for_what: &str) {
    let second = "interrupt again to leave it to expire";
    print::note(format!("waiting for {for_what}, to destroy it; {second}"));
}
