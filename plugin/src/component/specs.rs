//! The exports of `specs` and `inspection`, and their types.

use bridge_wire::lease::Lease as Record;
use bridge_wire::spec::{Mount, Network, Spec};

use super::bindings::evermore::sandbox_provider::types;
use super::bindings::exports::evermore::sandbox_provider::{
    inspection as wit_inspection, leases, runs, specs as wit_specs,
};
use super::calls::{Reply, run, run_on};
use super::convert::name_of;
use super::exports::Provider;
use super::ports::texts;
use crate::types::command::Status;
use crate::{inspection, register, specs};

impl wit_specs::Guest for Provider {
    fn acquire(
        call: types::Call,
        request: leases::LeaseRequest,
        purpose: runs::Purpose,
        spec: wit_specs::Spec,
        name: Option<String>,
    ) -> Reply<leases::Grant> {
        run(call, async |call| {
            specs::acquire(call, request.into(), purpose.into(), spec.into(), name.as_deref()).await
        })
        .map(Into::into)
    }

    fn check(call: types::Call, lease: types::Lease, spec: wit_specs::Spec) -> Reply<()> {
        run_on(call, lease, async |call, lease| specs::check(call, lease, spec.into()).await)
    }
}

impl wit_inspection::Guest for Provider {
    fn list_leases(
        call: types::Call,
        after: Option<String>,
        limit: u32,
        ended: bool,
    ) -> Reply<wit_inspection::DetailsPage> {
        let page =
            run(call, async |call| register::list(call, after.as_deref(), limit, ended).await)?;
        Ok(wit_inspection::DetailsPage {
            leases: page.leases.into_iter().map(Into::into).collect(),
            next: page.next.map(|id| id.to_string()),
        })
    }

    fn show(call: types::Call, id: String) -> Reply<wit_inspection::Details> {
        run(call, async |call| inspection::show(call, &id).await).map(Into::into)
    }

    fn find(call: types::Call, id: String) -> Reply<types::Lease> {
        run(call, async |call| inspection::find(call, &id).await).map(Into::into)
    }
}

impl From<wit_specs::Spec> for Spec {
    fn from(spec: wit_specs::Spec) -> Self {
        let wit_specs::Spec { image, mounts, network, memory_bytes, milli_cpus, env } = spec;
        let mounts = mounts.into_iter().map(|wit_specs::Mount { host, inside, writable }| Mount {
            host,
            inside,
            writable,
        });
        let network = network.map(|network| match network {
            wit_specs::Network::Shared => Network::Shared,
            wit_specs::Network::Private => Network::Private,
            wit_specs::Network::None => Network::None,
        });
        let mounts = mounts.collect();
        let mut spec = Self { image, mounts, network, memory_bytes, milli_cpus, ..Self::default() };
        // Collecting into a map would put a sort into the component.
        spec.env.extend(env);
        spec
    }
}

/// A spec to show, with no value in it whatever the bridge sent.
fn shown(spec: Spec) -> wit_specs::Spec {
    let Spec { image, mounts, network, memory_bytes, milli_cpus, env, .. } = spec;
    let mounts = mounts.into_iter().map(|Mount { host, inside, writable }| wit_specs::Mount {
        host,
        inside,
        writable,
    });
    let network = network.map(|network| match network {
        Network::Shared => wit_specs::Network::Shared,
        Network::Private => wit_specs::Network::Private,
        Network::None => wit_specs::Network::None,
    });
    let env = env.into_keys().map(|name| (name, String::new())).collect();
    wit_specs::Spec { image, mounts: mounts.collect(), network, memory_bytes, milli_cpus, env }
}

impl From<Record> for wit_inspection::Details {
    fn from(record: Record) -> Self {
        let entry = record.clone().into();
        let holders = record.holders.into_iter().map(|holder| wit_inspection::Holder {
            id: holder.id,
            run_id: holder.run_id,
            held_until: holder.held_until,
        });
        let events = record.events.into_iter().map(|event| wit_inspection::LeaseEvent {
            at: event.at,
            kind: event.kind,
            message: event.message,
        });
        let commands = record.commands.into_iter().map(|command| wit_inspection::CommandProgress {
            id: command.id.to_string(),
            output_bytes: command.exit.as_ref().map(|it| it.output_bytes).or(command.output_bytes),
            status: command.exit.map(|exit| Status::from(exit).into()),
        });
        let spec = &record.spec;
        let budget = record.spending.budget;
        Self {
            entry,
            ports: record.ports,
            previews: record.previews.iter().map(|it| (it.port, it.expires_at)).collect(),
            sleeps: record.sleeps,
            snapshot: spec.snapshot.as_ref().map(ToString::to_string),
            allowed_hosts: spec.egress.as_ref().map(|egress| texts(&egress.allowed_hosts)),
            cost: Some(record.spending.total.into()),
            budget: budget.map(|budget| (budget.nano_usd, budget.charged_nano_usd)),
            budget_warns_in_ms: budget.and_then(|it| Some(it.warns_at?.saturating_sub(record.now))),
            name: record.name,
            isolation: name_of(record.bridge.isolation),
            instance_type: spec.instance_type.clone(),
            spec: Some(shown(record.spec)),
            end_cause: record.end_cause,
            holders: holders.collect(),
            events: events.collect(),
            commands: commands.collect(),
        }
    }
}
