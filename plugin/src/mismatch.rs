//! Comparing a lease that exists with what a caller or a config asks for.

use bridge_wire::egress::{Egress, HostPattern};
use bridge_wire::lease::Lease as Record;
use bridge_wire::snapshot::script_digest;
use bridge_wire::spec::{Network, Spec};
use bridge_wire::usage::dollars;

use crate::call::Call;
use crate::error::{Error, Kind, Result, one_line};
use crate::types::grant::Order;

/// The kind of the event by which a bridge records a change to a live lease's allow-list.
const NETWORK_CHANGED: &str = "network";

/// Fails unless the lease has all that `wanted` asks for.
pub fn check(wanted: &Order, record: &Record) -> Result<()> {
    let Some(what) = missing(wanted, Some(record)) else { return Ok(()) };
    let message = one_line(&format!("lease {} does not have {what}", record.id));
    Err(Error::new(Kind::InvalidRequest, "spec_mismatch", message).with_hint(
        "a sandbox is shaped when it is acquired: start a new one with that, or use this one without asking for it",
    ))
}

/// Fails unless the lease is held to the config's rules for the network.
pub fn check_network(call: &Call, record: &Record) -> Result<()> {
    let network = (!call.config.enable_internet.0).then_some(Network::None);
    let spec = Spec { network, egress: call.config.egress(), ..Spec::default() };
    check(&Order { spec, ..Order::default() }, record)
}

/// The first thing that `wanted` asks for, in words.
pub fn first_wanted(wanted: &Order) -> Option<String> {
    missing(wanted, None)
}

fn missing(
    Order { spec, sleeps, budget_nano_usd, .. }: &Order,
    record: Option<&Record>,
) -> Option<String> {
    let usual = Spec::default();
    let has = record.map_or(&usual, |record| &record.spec);
    let was_changed =
        record.is_some_and(|it| it.events.iter().any(|it| it.kind == NETWORK_CHANGED));
    let has_budget = record.and_then(|record| Some(record.spending.budget?.nano_usd));
    let budget = budget_nano_usd.filter(|&most| has_budget.is_none_or(|has| has > most));
    let lacks_sleep = *sleeps && !record.is_some_and(|record| record.sleeps);
    missing_from_spec(spec, has)
        .or_else(|| missing_from_egress(spec.egress.as_ref()?, has.egress.as_ref(), was_changed))
        .or_else(|| lacks_sleep.then(|| "the setting to sleep when it is idle".into()))
        .or_else(|| budget.map(|most| format!("a budget of at most {}", dollars(most))))
}

/// A list that a person has changed on the live lease stands, whatever the config has.
fn missing_from_egress(wanted: &Egress, has: Option<&Egress>, was_changed: bool) -> Option<String> {
    let same = |a: &[HostPattern], b: &[HostPattern]| {
        a.iter().all(|host| b.contains(host)) && b.iter().all(|host| a.contains(host))
    };
    let unprotected = wanted.protected.iter().find(|(name, hosts)| {
        !has.and_then(|has| has.protected.get(*name)).is_some_and(|has| same(hosts, has))
    });
    if let Some((name, _)) = unprotected {
        return Some(format!("{name} protected for those hosts"));
    }
    // Protected variables alone say nothing of which hosts are allowed.
    let has_no_list = !wanted.protected.is_empty() && wanted.allowed_hosts == [HostPattern::any()];
    let fits = |has: &Egress| {
        was_changed || has_no_list || same(&wanted.allowed_hosts, &has.allowed_hosts)
    };
    (!has.is_some_and(fits)).then(|| "that list of allowed hosts".into())
}

/// The first thing that `wanted` asks for and `has` lacks, in words.
fn missing_from_spec(wanted: &Spec, has: &Spec) -> Option<String> {
    fn other<'a, T: PartialEq>(wanted: &'a Option<T>, has: &Option<T>) -> Option<&'a T> {
        wanted.as_ref().filter(|_| wanted != has)
    }
    let mount = wanted.mounts.iter().find(|mount| !has.mounts.contains(mount));
    let variable = wanted.env.keys().find(|name| !has.env.contains_key(*name));
    let script = wanted.setup_script.as_deref().map(script_digest);
    [
        other(&wanted.network, &has.network).map(|network| in_words(*network).to_owned()),
        other(&wanted.image, &has.image).map(|image| format!("the image {image}")),
        mount.map(|mount| {
            let mode = if mount.writable { "writable" } else { "read-only" };
            format!("{} mounted {mode} at {}", mount.host, mount.inside)
        }),
        other(&wanted.memory_bytes, &has.memory_bytes)
            .map(|bytes| format!("a memory limit of {} MiB", bytes >> 20)),
        other(&wanted.milli_cpus, &has.milli_cpus)
            .map(|milli| format!("a limit of {} CPUs", f64::from(*milli) / 1000.0)),
        variable.map(|name| format!("the variable {name}")),
        other(&wanted.snapshot, &has.snapshot).map(|name| format!("the files of snapshot {name}")),
        other(&script, &has.setup_script).map(|_| "the result of that set-up script".into()),
    ]
    .into_iter()
    .flatten()
    .next()
}

pub fn in_words(network: Network) -> &'static str {
    match network {
        Network::Shared => "a shared network",
        Network::Private => "a private network",
        Network::None => "a closed network",
    }
}
