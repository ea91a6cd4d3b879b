//! `lease show`: all that is known of one lease.

use anyhow::Result;
use bridge_wire::usage::{dollars, to_usd};
use bytesize::ByteSize;
use host_harness::{CommandSummary, Details, Environment, Spec, Status};
use serde_json::{Value, json};

use super::{network, table};
use crate::cli::lookup;
use crate::cli::print::{self, span};
use crate::json::timestamp;

pub async fn run(environment: &Environment, id: &str, as_json: bool) -> Result<()> {
    let details = &lookup::details(environment, id).await?;
    if as_json {
        return print::json(&json(details));
    }
    table::print(std::slice::from_ref(details))?;
    print::line("")?;
    for (label, value) in facts(details) {
        print::line(format!("{:11}{}", format!("{label}:"), print::harmless(&value)))?;
    }
    let holders = details.holders.iter().map(|holder| {
        let hold = holder.held_until.map_or("-".into(), print::until);
        [holder.id.to_string(), holder.run_id.clone().unwrap_or("-".into()), hold]
    });
    section(["HOLDER", "RUN", "HOLD LAPSES"], holders)?;
    let commands = details.entry.commands.iter().map(|command| {
        let state = match status(details, command) {
            _ if command.running => "running".into(),
            Some(Status::Exited(code)) => format!("exited {code}"),
            Some(Status::Signalled(signal)) => format!("ended by {signal}"),
            Some(Status::TimedOut) => "timed out".into(),
            Some(Status::Detached) | None => "finished".into(),
        };
        let state = if command.detached { format!("{state}, detached") } else { state };
        [command.id.clone(), command.program.clone(), state, span(command.age_ms)]
    });
    section(["COMMAND", "PROGRAM", "STATE", "AGE"], commands)?;
    if details.entry.commands.is_empty() {
        print::line("\nno command is running")?;
    }
    let events = details.events.iter().map(|event| [timestamp(event.at), event.message.clone()]);
    section(["TIME", "EVENT"], events)
}

fn section<const N: usize>(
    heading: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    print::line("")?;
    print::table(heading, rows)
}

fn facts(details: &Details) -> Vec<(&'static str, String)> {
    let spec = details.spec.clone().unwrap_or_default();
    let variables = Some(variables(&spec).join(", ")).filter(|names| !names.is_empty());
    let ports = Some(details.ports.iter().map(u16::to_string).collect::<Vec<_>>().join(", "));
    let budget = details.budget.map(|(budget, charged)| {
        format!("{}, of which {} is charged", dollars(budget), dollars(charged))
    });
    let single = [
        ("ended", details.end_cause.clone()),
        ("workspace", details.entry.lease.remote_cwd()),
        // The local bridge only records a size.
        ("size", details.instance_type.clone().filter(|_| details.isolation == "container")),
        ("image", spec.image),
        ("snapshot", details.snapshot.clone()),
        ("network", spec.network.map(|network| network.as_str().into())),
        ("allowed", details.allowed_hosts.as_deref().map(network::in_words)),
        ("memory", spec.memory_bytes.map(|bytes| ByteSize(bytes).to_string())),
        ("cpus", spec.milli_cpus.map(|milli| cpus(milli).to_string())),
        ("variables", variables),
        ("when idle", details.sleeps.then(|| "sleep".into())),
        ("budget", budget),
        ("ports", ports.filter(|ports| !ports.is_empty())),
    ];
    let mounts = spec.mounts.iter().map(|mount| {
        let inside = if mount.inside == mount.host { "" } else { &format!(" at {}", mount.inside) };
        let mode = if mount.writable { "writable" } else { "read-only" };
        ("mount", format!("{}{inside}, {mode}", mount.host))
    });
    let previews = details.previews.iter().map(|(port, expires_at)| {
        ("preview", format!("port {port}, expires {}", print::until(*expires_at)))
    });
    let single = single.into_iter().filter_map(|(label, value)| Some((label, value?)));
    single.chain(previews).chain(mounts).collect()
}

fn variables(spec: &Spec) -> Vec<&str> {
    spec.env.iter().map(|(name, _)| name.as_str()).collect()
}

fn cpus(milli: u32) -> f64 {
    f64::from(milli) / 1000.0
}

fn status<'a>(details: &'a Details, command: &CommandSummary) -> Option<&'a Status> {
    details.commands.iter().find(|progress| progress.id == command.id)?.status.as_ref()
}

fn json(details: &Details) -> Value {
    let commands = details.entry.commands.iter().map(|command| {
        let (code, signal, timed_out) = match status(details, command) {
            Some(Status::Exited(code)) => (Some(code), None, false),
            Some(Status::Signalled(signal)) => (None, Some(signal), false),
            other => (None, None, other == Some(&Status::TimedOut)),
        };
        json!({
            "id": command.id, "program": command.program, "label": command.label,
            "detached": command.detached, "running": command.running, "ageMs": command.age_ms,
            "exitCode": code, "signal": signal, "timedOut": timed_out,
        })
    });
    let holders = details.holders.iter().map(|holder| {
        json!({ "id": holder.id, "runId": holder.run_id, "heldUntil": holder.held_until.map(timestamp) })
    });
    let events = details.events.iter().map(
        |event| json!({ "at": timestamp(event.at), "kind": event.kind, "message": event.message }),
    );
    let budget = details
        .budget
        .map(|(budget, charged)| json!({ "usd": to_usd(budget), "chargedUsd": to_usd(charged) }));
    let previews = details
        .previews
        .iter()
        .map(|(port, expires_at)| json!({ "port": port, "expiresAt": timestamp(*expires_at) }));
    let mut shown = table::json(details);
    shown["instanceType"] = json!(details.instance_type);
    shown["spec"] = details.spec.as_ref().map_or(Value::Null, spec_json);
    shown["snapshot"] = json!(details.snapshot);
    shown["allowedHosts"] = json!(details.allowed_hosts);
    shown["budget"] = json!(budget);
    shown["ports"] = json!(details.ports);
    shown["previews"] = previews.collect();
    shown["holders"] = holders.collect();
    shown["commands"] = commands.collect();
    shown["events"] = events.collect();
    shown
}

fn spec_json(spec: &Spec) -> Value {
    let mounts = spec.mounts.iter().map(
        |mount| json!({ "host": mount.host, "inside": mount.inside, "writable": mount.writable }),
    );
    json!({
        "image": spec.image,
        "mounts": mounts.collect::<Value>(),
        "network": spec.network.map(|network| network.as_str()),
        "memoryBytes": spec.memory_bytes,
        "cpus": spec.milli_cpus.map(cpus),
        "variables": variables(spec),
    })
}
