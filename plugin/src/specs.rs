//! Sandboxes that are made to order: what must hold before one is acquired, or a lease is used as one.

use bridge_wire::command::is_variable_name;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::LeaseState;
use bridge_wire::spec::{Network, Spec};

use crate::call::Call;
use crate::error::{Error, Kind, Result, one_line};
use crate::mismatch::{self, in_words};
use crate::types::grant::{Grant, LeaseRequest, Purpose, Terms};
use crate::types::lease::Lease;
use crate::{leases, orders, register};

/// See WIT's `specs.acquire`.
pub async fn acquire(
    call: &Call<'_>,
    request: LeaseRequest,
    purpose: Purpose,
    spec: Spec,
    name: Option<&str>,
) -> Result<Grant> {
    check_request(call, &spec)?;
    let name: Option<LeaseId> = name.map(str::parse).transpose().map_err(Error::invalid_request)?;
    let Some(id) = name else { return leases::begin_with(call, request, purpose, spec).await };
    let order = leases::order(call, &request, purpose, spec).await?;
    check_name(call, &id).await?;
    let (name, usual) = (Some(id.to_string()), leases::terms(call, request, false)?);
    leases::acquire_on(call, &Terms { id, order, name, ..usual }).await
}

/// See WIT's `specs.check`.
pub async fn check(call: &Call<'_>, lease: &Lease, spec: Spec) -> Result<()> {
    check_request(call, &spec)?;
    let wanted = orders::draft(call, spec)?;
    let Some(first) = mismatch::first_wanted(&wanted) else { return Ok(()) };
    match register::show(call, lease.id.as_str()).await {
        Ok(record) => mismatch::check(&wanted, &record),
        Err(error) if error.kind != Kind::Unsupported => Err(error),
        Err(_) => {
            let message =
                format!("this older bridge can't say whether lease {} has {first}", lease.id);
            Err(Error::new(Kind::InvalidRequest, "spec_mismatch", one_line(&message))
                .with_hint("upgrade the bridge, or use this lease without asking for that"))
        }
    }
}

/// What is wrong with a spec whatever the bridge.
fn check_request(call: &Call, spec: &Spec) -> Result<()> {
    let open = spec.network.filter(|network| *network != Network::None);
    if let Some(network) = open.filter(|_| !call.config.enable_internet.0) {
        let message = format!("{} was asked for, but the config closes it", in_words(network));
        return Err(Error::invalid_request(message)
            .with_hint("leave the network out, or use a config without `enableInternet: false`"));
    }
    if let Some(network) = spec.network.filter(|_| call.config.egress().is_some()) {
        let message = format!(
            "{} was asked for, but with allowed hosts or protected variables all traffic goes through the bridge",
            in_words(network)
        );
        return Err(Error::invalid_request(message).with_hint("leave the network out"));
    }
    // A bad name is not quoted, since it may be a value that has slipped.
    match spec.env.iter().all(|(name, value)| is_variable_name(name) && !value.contains('\0')) {
        true => Ok(()),
        false => {
            Err(Error::invalid_request("a variable has a bad name, or a NUL byte in its value")
                .with_hint("a name has only letters, digits and `_`, and no digit first"))
        }
    }
}

/// The bridge refuses a live id too, but not in these words. The 0.1 and stock bridges have no names.
async fn check_name(call: &Call<'_>, name: &LeaseId) -> Result<()> {
    match register::show(call, name.as_str()).await {
        Ok(record) if !matches!(record.state, LeaseState::Ending | LeaseState::Ended) => {
            let message = format!("there is a lease called {name} already");
            Err(Error::new(Kind::InvalidRequest, "name_taken", message).with_hint(format!(
                "use it with `--lease {name}`, or end it with `host-harness lease destroy {name}`"
            )))
        }
        Err(error) if error.kind == Kind::Unsupported => {
            Err(Error::needs_our_bridge("naming a lease"))
        }
        Err(error) if error.kind != Kind::LeaseLost => Err(error),
        _ => Ok(()),
    }
}
