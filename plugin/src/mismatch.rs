//! Comparing a lease that exists with what a caller or a config asks for.

use bridge_wire::egress::{Egress, HostPattern, are_alike};
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Isolation, Lease as Record};
use bridge_wire::spec::{Network, Spec};
use bridge_wire::usage::dollars;

use crate::call::Call;
use crate::config::hosts_in;
use crate::error::{Error, Kind, Result, one_line};
use crate::types::grant::Order;

/// The kind of the event by which a bridge records a change to a live lease's allow-list.
const NETWORK_CHANGED: &str = "network";

/// Fails unless the lease has all that `wanted` asks for. What it began with is not compared.
pub fn check(wanted: &Order, record: &Record) -> Result<()> {
    refuse(record, missing(&wanted.spec, wanted.keeping.budget_nano_usd, Some(record)))
}

/// Fails unless the lease is held to the config's rules for the network, disk and isolation.
pub fn check_bounds(call: &Call, record: &Record) -> Result<()> {
    let (config, has) = (&call.config, &record.spec);
    let spec = Spec {
        network: (!config.enable_internet.0).then_some(Network::None),
        egress: config.egress(),
        isolation: config.named_isolation().filter(|it| *it != Isolation::None),
        disk_bytes: config.disk_bytes().map(|most| most.min(has.disk_bytes.unwrap_or(most))),
        reach: config.reach_ports.0.iter().copied().filter(|it| has.reach.contains(it)).collect(),
        ..Spec::default()
    };
    refuse(record, missing(&spec, None, Some(record)))
}

/// Fails unless the lease protects each variable, for just the hosts that are named, if any are.
/// The value would otherwise enter the sandbox, or go to a host that was left out.
pub fn check_protected(variables: &[(String, Vec<String>)], record: &Record) -> Result<()> {
    for (name, hosts) in variables {
        let has = record.spec.egress.as_ref().and_then(|egress| egress.protected.get(name));
        match has {
            None => refuse(record, Some(format!("{name} protected")))?,
            Some(has) if hosts.is_empty() || are_alike(&hosts_in(hosts)?, has) => {}
            Some(_) => refuse(record, Some(format!("{name} protected for those hosts")))?,
        }
    }
    Ok(())
}

/// The first thing that `wanted` asks for, in words.
pub fn first_wanted(wanted: &Order) -> Option<String> {
    missing(&wanted.spec, wanted.keeping.budget_nano_usd, None)
}

/// For a bridge that keeps no record of what a lease has.
pub fn unknown(id: &LeaseId, what: &str) -> Error {
    let message = format!("this older bridge can't say whether lease {id} has {what}");
    Error::new(Kind::InvalidRequest, "spec_mismatch", one_line(&message))
        .with_hint("upgrade the bridge, or use this lease without asking for that")
}

fn refuse(record: &Record, missing: Option<String>) -> Result<()> {
    let Some(what) = missing else { return Ok(()) };
    let message = one_line(&format!("lease {} does not have {what}", record.id));
    Err(Error::new(Kind::InvalidRequest, "spec_mismatch", message).with_hint(
        "a sandbox is shaped when it is acquired: start a new one with that, or use this one without asking for it",
    ))
}

fn missing(spec: &Spec, budget_nano_usd: Option<u64>, record: Option<&Record>) -> Option<String> {
    let usual = Spec::default();
    let has = record.map_or(&usual, |record| &record.spec);
    let was_changed =
        record.is_some_and(|it| it.events.iter().any(|it| it.kind == NETWORK_CHANGED));
    let has_budget = record.and_then(|record| Some(record.spending.budget?.nano_usd));
    let budget = budget_nano_usd.filter(|&most| has_budget.is_none_or(|has| has > most));
    // An image wins over any choice of isolation.
    let has_isolation = record.map(|it| it.bridge.isolation);
    let isolation = spec.isolation.filter(|it| has_isolation != Some(*it) && has.image.is_none());
    // Only an allow-list shows the ports that were added to a live lease.
    let was_added = |port: u16| match &has.egress {
        Some(list) => list.allowed_hosts.contains(&HostPattern::localhost(port)),
        None => was_changed,
    };
    let port = spec.reach.iter().find(|port| !has.reach.contains(port) && !was_added(**port));
    missing_from_spec(spec, has)
        .or_else(|| isolation.map(|it| format!("commands that are {}", it.in_words())))
        .or_else(|| port.map(|port| format!("a way to port {port} of the bridge's machine")))
        .or_else(|| missing_from_egress(spec, has.egress.as_ref(), was_changed))
        .or_else(|| budget.map(|most| format!("a budget of at most {}", dollars(most))))
}

/// A list that a person has changed on the live lease stands, whatever the config has.
fn missing_from_egress(spec: &Spec, has: Option<&Egress>, was_changed: bool) -> Option<String> {
    let wanted = spec.egress.as_ref()?;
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
    // A bridge shows the ports that a lease reaches among its allowed hosts.
    let hosts = wanted.clone().reaching(&spec.reach).allowed_hosts;
    let fits = |has: &Egress| was_changed || has_no_list || same(&hosts, &has.allowed_hosts);
    (!has.is_some_and(fits)).then(|| "that list of allowed hosts".into())
}

/// The first thing that `wanted` asks for and `has` lacks, in words.
fn missing_from_spec(wanted: &Spec, has: &Spec) -> Option<String> {
    fn other<'a, T: PartialEq>(wanted: &'a Option<T>, has: &Option<T>) -> Option<&'a T> {
        wanted.as_ref().filter(|_| wanted != has)
    }
    let mount = wanted.mounts.iter().find(|mount| !has.mounts.contains(mount));
    let variable = wanted.env.keys().find(|name| !has.env.contains_key(*name));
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
        other(&wanted.disk_bytes, &has.disk_bytes)
            .map(|bytes| format!("a disk limit of {} MiB", bytes >> 20)),
        variable.map(|name| format!("the variable {name}")),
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
