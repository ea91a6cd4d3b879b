//! Getting a lease that exists ready for a command, without printing anything.

use anyhow::Result;
use bridge_wire::egress::parse_hosts;
use host_harness::{Command, Details, Environment, ErrorKind, Lease, Tenure};

use super::print::refusal;
use super::shape::bounds::are_alike;
use super::shape::overlay::Overlay;
use super::target::SLOW_CALL;

/// Fails unless the lease protects each variable of `--secret`, for just the hosts that were named.
/// The value would otherwise enter the sandbox, or go to a host that the person left out.
pub async fn check_secrets(
    environment: &Environment,
    lease: &Lease,
    given: &Overlay,
) -> Result<()> {
    if given.protected.is_empty() {
        return Ok(());
    }
    let protected = match environment.traffic(lease).await {
        Err(error) if error.kind == ErrorKind::Unsupported => Vec::new(),
        traffic => traffic?.protected,
    };
    for (name, hosts) in &given.protected {
        let Some((_, known)) = protected.iter().find(|it| it.0 == *name) else {
            return Err(refusal(
                format!("lease {} does not protect {name}", lease.id),
                "a variable is protected when the lease is acquired: start a new one with that --secret",
            ));
        };
        let known = known.join(",");
        let own = parse_hosts(&known).map_err(anyhow::Error::msg)?;
        if !hosts.is_empty() && !are_alike(hosts, &own) {
            return Err(refusal(
                format!("lease {} protects {name} for {known}, which can't be changed", lease.id),
                format!("write `--secret {name}`, or start a new lease"),
            ));
        }
    }
    Ok(())
}

/// Gives the lease the budget of the environment's config, counted from now.
pub async fn give_budget(environment: &Environment, lease: &Lease) -> Result<()> {
    environment.clone().limited_to(SLOW_CALL).resume(lease, Tenure::UntilIdle).await?;
    Ok(())
}

pub fn is_asleep(details: &Details) -> bool {
    details.entry.state == "asleep"
}

/// Any command would wake it, but the wait would then count against that command's timeout. A
/// resume would also renew its budget.
pub async fn wake(environment: &Environment, lease: &Lease) -> Result<()> {
    let nothing = Command {
        control_traffic: true,
        timeout_ms: Some(SLOW_CALL.as_millis() as u64),
        ..Command::shell(":")
    };
    environment.output(lease, &nothing, b"").await?;
    Ok(())
}
