//! The export of `requests`, and its types.

use bridge_wire::spec::{Network, Spec};

use super::bindings::evermore::sandbox_provider::types;
use super::bindings::exports::evermore::sandbox_provider::requests as wit;
use super::calls::{Reply, run};
use super::exports::Provider;
use super::ports::texts;
use crate::config::{Narrowing, WhenIdle};
use crate::types::request::{LeaseRequest, Tenure};
use crate::{bounds, orders};

impl wit::Guest for Provider {
    fn assess(call: types::Call, request: wit::LeaseRequest) -> Reply<wit::Assessment> {
        let request = request.into();
        run(call, async |call| {
            let config = orders::narrowed(call, &request)?.config;
            Ok(wit::Assessment {
                starts_with_files: config.snapshot.is_some() || config.setup_script.is_some(),
                runs_script: config.setup_script.is_some(),
                has_previews: !config.preview_ports.0.is_empty(),
                has_allow_list: config.egress().is_some(),
                when_idle: config.when_idle.as_ref().map(|choice| when_idle(choice.sleeps())),
                budget_nano_usd: config.budget_nano_usd(),
                bounds: bounds::bounds(&config, &request.spec),
            })
        })
    }
}

impl From<wit::LeaseRequest> for LeaseRequest {
    fn from(request: wit::LeaseRequest) -> Self {
        let wanted = request.spec;
        let mut spec = Spec {
            image: wanted.image,
            mounts: wanted.mounts,
            network: wanted.network.map(|network| match network {
                wit::Network::Shared => Network::Shared,
                wit::Network::Private => Network::Private,
                wit::Network::None => Network::None,
            }),
            memory_bytes: wanted.memory_bytes,
            milli_cpus: wanted.milli_cpus,
            ..Spec::default()
        };
        // Collecting into a map would put a sort into the component.
        spec.env.extend(wanted.env);
        let narrowing = Narrowing {
            when_idle: request.when_idle.map(|choice| match choice {
                wit::WhenIdle::End => WhenIdle::end(),
                wit::WhenIdle::Sleep => WhenIdle::sleep(),
            }),
            sleep_after_ms: request.sleep_after_ms,
            snapshot: wanted.snapshot,
            setup_script: wanted.setup_script,
            allowed_hosts: wanted.allowed_hosts,
            protected: wanted.protected,
            budget_nano_usd: request.budget_nano_usd,
        };
        Self {
            purpose: request.purpose,
            run_id: request.run_id,
            agent_id: request.agent_id,
            workspace_id: request.workspace_id,
            name: request.name,
            cwd: request.cwd,
            tenure: match request.tenure {
                wit::Tenure::Held => Tenure::Held,
                wit::Tenure::UntilIdle => Tenure::UntilIdle,
            },
            expires_at: request.expires_at,
            spec,
            narrowing,
        }
    }
}

/// A spec to show, with no value in it whatever the bridge sent.
impl From<Spec> for wit::Spec {
    fn from(spec: Spec) -> Self {
        let protected = spec.egress.iter().flat_map(|egress| &egress.protected);
        Self {
            image: spec.image,
            mounts: spec.mounts,
            network: spec.network.map(|network| match network {
                Network::Shared => wit::Network::Shared,
                Network::Private => wit::Network::Private,
                Network::None => wit::Network::None,
            }),
            memory_bytes: spec.memory_bytes,
            milli_cpus: spec.milli_cpus,
            env: spec.env.into_keys().map(|name| (name, String::new())).collect(),
            snapshot: spec.snapshot.map(|name| name.to_string()),
            setup_script: spec.setup_script,
            protected: protected.map(|(name, hosts)| (name.clone(), texts(hosts))).collect(),
            allowed_hosts: spec.egress.as_ref().map(|egress| texts(&egress.allowed_hosts)),
        }
    }
}

pub fn when_idle(sleeps: bool) -> wit::WhenIdle {
    if sleeps { wit::WhenIdle::Sleep } else { wit::WhenIdle::End }
}
