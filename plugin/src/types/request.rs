//! What a host asks for; see WIT's `lease-request`.

use bridge_wire::spec::{Network, Spec};

use crate::wit::{LeaseRequest, Purpose, requests};

impl LeaseRequest {
    /// The part of its spec that no key of the config stands for.
    pub fn own_spec(&self) -> Spec {
        let mut spec = Spec {
            image: self.spec.image.clone(),
            mounts: self.spec.mounts.clone(),
            network: self.spec.network.map(|network| match network {
                requests::Network::Shared => Network::Shared,
                requests::Network::Private => Network::Private,
                requests::Network::None => Network::None,
            }),
            memory_bytes: self.spec.memory_bytes,
            milli_cpus: self.spec.milli_cpus,
            ..Spec::default()
        };
        // Collecting into a map would put a sort into the component.
        spec.env.extend(self.spec.env.iter().cloned());
        spec
    }

    /// Whether a config may have its sandbox shared with other runs, and kept for them.
    pub fn may_share(&self) -> bool {
        // The host takes the release of a login's sandbox, which holds a credential, for its end.
        let is_run = matches!(self.purpose, Purpose::Run | Purpose::Adapter(_)) && !self.is_login();
        // Were a lease with a hard end shared, that end would be another run's too.
        is_run && self.expires_at.is_none() && self.name.is_none()
    }

    /// Whether it is for an adapter's login or test, whose files must not be saved.
    pub fn is_login(&self) -> bool {
        matches!(self.purpose, Purpose::Adapter(_)) && self.agent_id.is_none()
    }
}
