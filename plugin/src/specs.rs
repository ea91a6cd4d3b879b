//! Sandboxes that are made to order: what must hold before one is acquired, or a lease is used as one.

use bridge_wire::command::is_variable_name;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{LeaseState, capability};
use bridge_wire::spec::{Network, Spec};

use crate::call::Call;
use crate::error::{Error, Kind, Result, one_line};
use crate::link::RetryLimit;
use crate::types::grant::{Grant, LeaseRequest, Purpose, Terms};
use crate::types::lease::Lease;
use crate::{dialect, leases, register};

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
    check_bridge(call, &spec).await?;
    let Some(id) = name else { return leases::begin_with(call, request, purpose, spec).await };
    check_name(call, &id).await?;
    let (name, usual) = (Some(id.to_string()), leases::terms(call, request, false)?);
    leases::acquire_on(call, &Terms { id, spec, name, ..usual }).await
}

/// See WIT's `specs.check`.
pub async fn check(call: &Call<'_>, lease: &Lease, mut wanted: Spec) -> Result<()> {
    check_request(call, &wanted)?;
    if !call.config.enable_internet.0 {
        wanted.network = Some(Network::None);
    }
    let Some(first) = missing(&wanted, &Spec::default()) else { return Ok(()) };
    let known = match register::show(call, lease.id.as_str()).await {
        Err(error) if error.kind == Kind::Unsupported => None,
        record => record?.spec,
    };
    let id = &lease.id;
    let (message, hint) = match known.map(|has| missing(&wanted, &has)) {
        Some(None) => return Ok(()),
        Some(Some(what)) => (
            format!("lease {id} does not have {what}"),
            "a sandbox is shaped when it is acquired: start a new one with that, or use this one without asking for it",
        ),
        None => (
            format!("this bridge is too old to say whether lease {id} has {first}"),
            "upgrade the bridge, or use this lease without asking for that",
        ),
    };
    Err(Error::new(Kind::InvalidRequest, "spec_mismatch", one_line(&message)).with_hint(hint))
}

/// The first thing that `wanted` asks for and `has` lacks, in words.
fn missing(wanted: &Spec, has: &Spec) -> Option<String> {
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
        variable.map(|name| format!("the variable {name}")),
    ]
    .into_iter()
    .flatten()
    .next()
}

fn in_words(network: Network) -> &'static str {
    match network {
        Network::Shared => "a shared network",
        Network::Private => "a private network",
        Network::None => "a closed network",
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
    // A bad name is not quoted, since it may be a value that has slipped.
    match spec.env.iter().all(|(name, value)| is_variable_name(name) && !value.contains('\0')) {
        true => Ok(()),
        false => {
            Err(Error::invalid_request("a variable has a bad name, or a NUL byte in its value")
                .with_hint("a name has only letters, digits and `_`, and no digit first"))
        }
    }
}

/// A bridge from before specs would ignore one, and start its usual sandbox.
async fn check_bridge(call: &Call<'_>, spec: &Spec) -> Result<()> {
    if spec.needs().next().is_none() {
        return Ok(());
    }
    let (_, bridge) = dialect::detect(call, RetryLimit::FIRST_CONTACT).await?;
    // A container's network can be closed even where that of the bridge's usual sandbox can't.
    let mut needs =
        spec.needs().filter(|need| spec.image.is_none() || *need != capability::CLOSED_NETWORK);
    let Some(lacking) = needs.find(|need| !bridge.capabilities.iter().any(|it| it == need)) else {
        return Ok(());
    };
    let what = match lacking {
        capability::IMAGE => "an image of your choice",
        capability::MOUNTS => "folders of its machine",
        capability::SHARED_NETWORK => in_words(Network::Shared),
        capability::PRIVATE_NETWORK => in_words(Network::Private),
        capability::CLOSED_NETWORK => in_words(Network::None),
        capability::MEMORY_LIMIT => "a limit on memory",
        capability::CPU_LIMIT => "a limit on CPUs",
        capability::ENVIRONMENT => "variables for all its commands",
        other => other,
    };
    let hint = match bridge.kind.as_str() {
        "local" => {
            "that takes a current local bridge with bubblewrap; a background bridge of an earlier version exits once its last lease has ended"
        }
        _ => "leave it out, or use the local bridge: a config with no bridgeBaseUrl means that one",
    };
    let message = format!("this {} bridge can't give a sandbox {what}", one_line(&bridge.kind));
    Err(Error::new(Kind::Unsupported, "unsupported", message).with_hint(hint))
}

/// The bridge refuses a live id too; this is for the words, and for older bridges, which would not.
async fn check_name(call: &Call<'_>, name: &LeaseId) -> Result<()> {
    match register::show(call, name.as_str()).await {
        Ok(record) if matches!(record.state, LeaseState::Starting | LeaseState::Running) => {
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
