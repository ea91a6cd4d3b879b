//! The export of `requests`, and its types.

use bridge_wire::spec::{Network, Spec};

use super::calls::{Reply, run};
use super::exports::Provider;
use super::ports::texts;
use crate::wit::{requests as wit, types};
use crate::{bounds, orders};

impl wit::Guest for Provider {
    fn assess(call: types::Call, request: wit::LeaseRequest) -> Reply<wit::Assessment> {
        run(call, async |call| {
            let config = orders::narrowed(call, &request)?.config;
            Ok(wit::Assessment {
                starts_with_files: config.snapshot.is_some() || config.setup_script.is_some(),
                runs_script: config.setup_script.is_some(),
                has_previews: !config.preview_ports.0.is_empty(),
                when_idle: config.when_idle,
                budget_nano_usd: config.budget_nano_usd(),
                bounds: bounds::bounds(&config, &request.own_spec()),
            })
        })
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
            disk_bytes: spec.disk_bytes,
            isolation: spec.isolation.map(Into::into),
            reach: spec.reach,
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
