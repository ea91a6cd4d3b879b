//! `lease show`: all that is known of one lease.

use anyhow::Result;
use bridge_wire::usage::{dollars, to_usd};
use bytesize::ByteSize;
use host_harness::words::{count, kept_in_words, shown, span, status_in_words, until};
use host_harness::{
    Environment, HistorySummary, Isolation, LeaseView, SavedWork, SnapshotChain, Spec, word,
};
use host_worker::shapes::timestamp;
use serde_json::{Value, json};

use super::{network, table};
use crate::cli::{lookup, print};

pub async fn run(environment: &Environment, id: &str, as_json: bool) -> Result<()> {
    let found = lookup::view(environment, id).await;
    let saved = &lookup::saved(environment, found.as_ref().map_or(id, |view| &view.lease.id))?;
    // Saved work outlasts the bridge's memory of its lease.
    let view = &if saved.is_empty() { Some(found?) } else { found.ok() };
    if as_json {
        let mut shown = view.as_ref().map_or(json!({}), json);
        shown["saved"] = saved.iter().map(table::saved_json).collect();
        return print::json(&shown);
    }
    table::print(view.as_slice(), saved)?;
    print::line("")?;
    saved.iter().try_for_each(describe_saved)?;
    view.iter().try_for_each(describe)
}

fn describe_saved(saved: &SavedWork) -> Result<()> {
    print::line(format!("saved:     in {}; {}", shown(&saved.path), saved.how_to_get()))
}

fn describe(view: &LeaseView) -> Result<()> {
    for (label, value) in facts(view) {
        print::line(format!("{:11}{}", format!("{label}:"), print::harmless(&value)))?;
    }
    let holders = view.holders.iter().map(|holder| {
        let hold = holder.held_until.map_or("-".into(), until);
        [holder.id.to_string(), holder.run_id.clone().unwrap_or("-".into()), hold]
    });
    section(["HOLDER", "RUN", "HOLD LAPSES"], holders)?;
    let commands = view.commands.iter().map(|command| {
        let state = command.status.as_ref().map_or("running".into(), status_in_words);
        let state = if command.detached { format!("{state}, detached") } else { state };
        [command.id.clone(), command.program.clone(), state, span(command.age_ms)]
    });
    section(["COMMAND", "PROGRAM", "STATE", "AGE"], commands)?;
    if view.commands.is_empty() {
        print::line("\nno command is running")?;
    }
    let events = view.events.iter().map(|event| [timestamp(event.at), event.message.clone()]);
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

fn facts(view: &LeaseView) -> Vec<(&'static str, String)> {
    let spec = view.spec.clone();
    let variables = Some(variables(&spec).join(", ")).filter(|names| !names.is_empty());
    let budget = view.budget.map(|it| {
        format!("{}, of which {} is charged", dollars(it.nano_usd), dollars(it.charged_nano_usd))
    });
    let single = [
        ("ended", view.end_cause.clone()),
        ("workspace", view.lease.remote_cwd()),
        // The local bridge only records a size.
        ("size", view.instance_type.clone().filter(|_| view.isolation == Isolation::Container)),
        ("isolation", Some(view.isolation.in_words().into())),
        ("image", spec.image),
        ("snapshot", spec.snapshot),
        ("network", spec.network.map(word)),
        ("allowed", spec.allowed_hosts.as_deref().map(network::in_words)),
        ("reaches", ports(&spec.reach)),
        ("memory", spec.memory_bytes.map(|bytes| ByteSize(bytes).to_string())),
        ("cpus", spec.milli_cpus.map(|milli| cpus(milli).to_string())),
        ("disk", spec.disk_bytes.map(|bytes| ByteSize(bytes).to_string())),
        ("variables", variables),
        ("when idle", Some(word(view.when_idle))),
        ("budget", budget),
        ("saved in", view.chain.map(chain_in_words)),
        ("history", Some(history_in_words(&view.history))),
        ("kept", view.history.kept.as_ref().map(kept_in_words)),
        ("ports", ports(&view.ports)),
    ];
    let mounts = spec.mounts.iter().map(|mount| {
        let inside = if mount.inside == mount.host { "" } else { &format!(" at {}", mount.inside) };
        let mode = if mount.writable { "writable" } else { "read-only" };
        ("mount", format!("{}{inside}, {mode}", mount.host))
    });
    let previews = view.previews.iter().map(|(port, expires_at)| {
        ("preview", format!("port {port}, expires {}", until(*expires_at)))
    });
    let single = single.into_iter().filter_map(|(label, value)| Some((label, value?)));
    single.chain(previews).chain(mounts).collect()
}

fn ports(ports: &[u16]) -> Option<String> {
    (!ports.is_empty()).then(|| Vec::from_iter(ports.iter().map(u16::to_string)).join(", "))
}

fn chain_in_words(chain: SnapshotChain) -> String {
    let size = chain.bytes.map(|bytes| format!(" of {}", ByteSize(bytes))).unwrap_or_default();
    let image = if chain.has_older_image { ", on an older image than the bridge's" } else { "" };
    let lost =
        chain.rolled_back_to.map(|at| format!("; what changed after {} is lost", timestamp(at)));
    format!(
        "snapshots{size}{image}, which expire {}{}",
        until(chain.kept_until),
        lost.unwrap_or_default()
    )
}

fn history_in_words(history: &HistorySummary) -> String {
    let steps = count(history.steps as usize, "step");
    let size = format!(
        "{steps} in {}, of at most {}",
        ByteSize(history.bytes),
        ByteSize(history.most_bytes)
    );
    match &history.trouble {
        _ if !history.is_on && history.steps == 0 => "off".into(),
        Some(cause) => format!("{size}; the workspace is not covered: {cause}"),
        None => size,
    }
}

fn variables(spec: &Spec) -> Vec<&str> {
    spec.env.iter().map(|(name, _)| name.as_str()).collect()
}

fn cpus(milli: u32) -> f64 {
    f64::from(milli) / 1000.0
}

fn json(view: &LeaseView) -> Value {
    let commands = view.commands.iter().map(|command| {
        let mut shown = json!({
            "id": command.id, "program": command.program, "label": command.label,
            "detached": command.detached, "running": command.status.is_none(), "ageMs": command.age_ms,
        });
        print::add_status(&mut shown, command.status.as_ref());
        shown
    });
    let holders = view.holders.iter().map(|holder| {
        json!({ "id": holder.id, "runId": holder.run_id, "heldUntil": holder.held_until.map(timestamp) })
    });
    let events = view.events.iter().map(
        |event| json!({ "at": timestamp(event.at), "kind": event.kind, "message": event.message }),
    );
    let budget = view
        .budget
        .map(|it| json!({ "usd": to_usd(it.nano_usd), "chargedUsd": to_usd(it.charged_nano_usd) }));
    let previews = view
        .previews
        .iter()
        .map(|(port, expires_at)| json!({ "port": port, "expiresAt": timestamp(*expires_at) }));
    let mut shown = table::json(view);
    shown["instanceType"] = json!(view.instance_type);
    shown["spec"] = spec_json(&view.spec);
    shown["snapshot"] = json!(view.spec.snapshot);
    shown["allowedHosts"] = json!(view.spec.allowed_hosts);
    shown["budget"] = json!(budget);
    shown["snapshotChain"] = json!(view.chain.map(|chain| json!({
        "bytes": chain.bytes,
        "keptUntil": timestamp(chain.kept_until),
        "hasOlderImage": chain.has_older_image,
        "rolledBackTo": chain.rolled_back_to.map(timestamp),
    })));
    let HistorySummary { is_on, steps, bytes, most_bytes, trouble, kept } = &view.history;
    let kept = kept.as_ref().map(|it| json!({ "step": it.step, "until": timestamp(it.until) }));
    shown["history"] = json!({
        "on": is_on, "steps": steps, "bytes": bytes, "mostBytes": most_bytes, "notCovered": trouble, "kept": kept,
    });
    shown["ports"] = json!(view.ports);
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
        "network": spec.network.map(word),
        "memoryBytes": spec.memory_bytes,
        "cpus": spec.milli_cpus.map(cpus),
        "diskBytes": spec.disk_bytes,
        "reach": spec.reach,
        "variables": variables(spec),
    })
}
