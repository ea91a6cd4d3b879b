//! The life of a lease, whichever bridge it is on. [`runs`](crate::runs) adds an agent's part.

use bridge_wire::lease::{Lease as Record, LeaseState};
use bridge_wire::spec::Preinstall;
use bridge_wire::usage::NANO_PER_USD;

use crate::call::Call;
use crate::config::Flag;
use crate::dialect::{self, native};
use crate::error::{Error, Kind, Result};
use crate::platform::Severity;
use crate::types::grant::{Grant, Order};
use crate::types::lease::{DialectState, Lease};
use crate::wit::{Disposal, Ending, LeaseRequest, Purpose, Tenure, requests};
use crate::{capabilities, mismatch, orders, register, sleeping, snapshots};

/// It pays for hours.
const FETCH_BUDGET_NANO_USD: u64 = NANO_PER_USD as u64;

pub async fn acquire(
    call: &Call<'_>,
    request: &LeaseRequest,
    preinstall: Option<Preinstall>,
) -> Result<Grant> {
    let mut call = orders::narrowed(call, request)?;
    let mut order = orders::complete(&call, request).await?;
    order.spec.preinstall = preinstall;
    if let Some(name) = &order.name {
        check_name(&call, name).await?;
    }
    let grant = match place(&call, &order).await {
        Err(error) if order.keeping.reusable && error.code == "lease_busy" => {
            let message = format!(
                "another run holds lease {} or has left work in it, and it is of another kind than the config now asks for, so this run gets a sandbox that is not kept",
                order.id
            );
            call.log(Severity::Warning, &message);
            call.config.reuse_lease = Flag(false);
            let Order { id, keeping, .. } = orders::draft(&call, request)?;
            place(&call, &Order { id, keeping, ..order }).await
        }
        result => result,
    }?;
    // The snapshot may have been made anew since the order was checked.
    match snapshots::check_identity(&call).await {
        Ok(()) => Ok(grant),
        Err(error) => give_back(&call, &grant, error).await,
    }
}

/// Fails, and leaves no hold on a lease that nobody will get.
pub async fn give_back(call: &Call<'_>, grant: &Grant, error: Error) -> Result<Grant> {
    _ = finish(call, &grant.lease, Disposal::Release).await;
    Err(error)
}

pub async fn place(call: &Call<'_>, order: &Order) -> Result<Grant> {
    dialect::on_any(call, async |dialect| dialect.acquire(call, order).await).await
}

/// The bridge refuses a live id too, but not in these words. The 0.1 and stock bridges have no names.
pub async fn check_name(call: &Call<'_>, name: &str) -> Result<()> {
    match register::show(call, name).await {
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

pub async fn resume(call: &Call<'_>, lease: &Lease, request: &LeaseRequest) -> Result<Grant> {
    let mut call = orders::narrowed(call, request)?;
    if request.purpose == Purpose::Fetch {
        let budget = native::look_up(&call, &lease.id).await?.spending.budget;
        call.config.set_budget(budget.map(|_| FETCH_BUDGET_NANO_USD));
        return take_up(&call, lease, request.tenure).await;
    }
    if !lease.is_native() {
        // The 0.1 plugin's leases may be on any bridge, ours included.
        let needs: Vec<_> = orders::complete(&call, request).await?.needs().collect();
        if !needs.is_empty() {
            capabilities::require(&call, &needs).await?;
        }
    }
    let config = &call.config;
    let has_bounds = config.egress().is_some()
        || config.max_disk.is_some()
        || config.named_isolation().is_some();
    let renews_budget = request.purpose == Purpose::Person && call.config.max_cost_usd.is_some();
    // Looked at first, so that a lease with wider bounds is not even woken.
    if has_bounds || renews_budget {
        let record = native::look_up(&call, &lease.id).await?;
        fit_to(&mut call, request, &record);
        if has_bounds {
            mismatch::check_bounds(&call, &record)?;
        }
    }
    take_up(&call, lease, request.tenure).await
}

async fn take_up(call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
    let (dialect, lease) = dialect::of(call, lease).await?;
    dialect.resume(call, &lease, tenure).await
}

/// A person may have made the lease with less than the config allows, which then stands.
pub fn fit_to(call: &mut Call, request: &LeaseRequest, record: &Record) {
    if request.purpose != Purpose::Person {
        return;
    }
    if let Some(egress) = &record.spec.egress {
        call.config.accept_narrower(&egress.allowed_hosts);
    }
    call.config.accept_smaller(&record.spec, &request.spec);
    if request.budget_nano_usd.is_none() {
        let own = record.spending.budget.map(|budget| budget.nano_usd);
        call.config.set_budget(own.into_iter().chain(call.config.budget_nano_usd()).min());
    }
}

/// See WIT's `check`.
pub async fn check(call: &Call<'_>, lease: &Lease, request: &LeaseRequest) -> Result<()> {
    // What the lease protects is settled, and is no matter for the config.
    let spec = requests::Spec { protected: Vec::new(), ..request.spec.clone() };
    let mut call = orders::narrowed(call, &LeaseRequest { spec, ..request.clone() })?;
    if request.budget_nano_usd.is_some() {
        call.config.set_budget(None);
    }
    let protected = &request.spec.protected;
    let asked = mismatch::first_wanted(&orders::draft(&call, request)?);
    let Some(asked) = asked.or(protected.first().map(|(name, _)| format!("{name} protected")))
    else {
        return Ok(());
    };
    let record = match register::show(&call, lease.id.as_str()).await {
        Err(error) if error.kind == Kind::Unsupported => {
            return Err(mismatch::unknown(&lease.id, &asked));
        }
        record => record?,
    };
    fit_to(&mut call, request, &record);
    mismatch::check(&orders::draft(&call, request)?, &record)?;
    mismatch::check_protected(protected, &record)
}

pub async fn renew(call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
    // Only our own bridges have holds.
    if lease.is_native() { native::renew(call, lease).await } else { Ok(None) }
}

/// See WIT's `finish`.
pub async fn finish(call: &Call<'_>, lease: &Lease, disposal: Disposal) -> Result<Ending> {
    let is_kept = match disposal {
        Disposal::Release | Disposal::Cancel => is_kept(call, lease),
        Disposal::Destroy => false,
        Disposal::Retain => return sleeping::retain(call, lease).await,
        Disposal::DestroyIfUnused => return register::destroy_if_unused(call, lease).await,
    };
    match dialect::of(call, lease).await {
        // Only a holder's commands can be stopped at no cost to the sandbox or to another run.
        Ok((dialect, lease)) if is_kept => {
            dialect
                .keep(call, &lease, disposal == Disposal::Cancel || lease.holder().is_some())
                .await
        }
        Ok((dialect, lease)) => dialect.destroy(call, &lease).await,
        // Only our own bridge can call a lease lost here, and it has no such sandbox.
        Err(error) if error.kind == Kind::LeaseLost => Ok(Ending::Destroyed),
        Err(error) => Err(error),
    }
}

/// See WIT's `holder`.
pub fn holder(lease: &Lease) -> Option<String> {
    match &lease.bridge {
        DialectState::Native { generation, holder, .. } => Some(format!("{generation}/{holder}")),
        _ => None,
    }
}

/// Whether a release leaves the lease for a later run.
pub fn is_kept(call: &Call, lease: &Lease) -> bool {
    lease.reusable && call.config.reuse_lease.0
}

pub async fn realize_workspace(
    call: &Call<'_>,
    lease: &Lease,
    fallback: Option<&str>,
) -> Result<String> {
    let path = orders::workspace(call, lease.remote_cwd.as_deref().or(fallback))?;
    let (dialect, lease) = dialect::of(call, lease).await?;
    dialect.make_directory(call, &lease, path.as_str()).await
}
