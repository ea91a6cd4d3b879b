//! What truly differs between bridges, and the limits that do not.

use bridge_wire::capability;
use bridge_wire::egress::Egress;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{BridgeInfo, Isolation, Limits};
use bridge_wire::runner::Passage;
use bridge_wire::spec::{Network, Spec};
use serde::{Deserialize, Serialize};

use crate::prices::{Prices, Rates};

/// How long an id is remembered after its last lease has ended.
pub const REMEMBER_MS: u64 = 24 * 3_600_000;
/// How many ended leases a listing shows.
pub const MOST_LISTED_ENDED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// `local` or `cloudflare`.
    pub kind: String,
    pub isolation: Isolation,
    /// Those that it has beyond the common ones.
    pub capabilities: Vec<String>,
    /// Or why the operator's setting can't be read. Leases that exist then keep their last limits.
    pub limits: Result<Limits, ErrorBody>,
    /// The sizes that it has; none if it only records a size.
    pub instance_types: Option<Vec<String>>,
    /// The network of a sandbox whose spec names neither a network nor an image.
    pub usual_network: Network,
    /// The longest that a start may take.
    pub start_limit_ms: u64,
    /// What a 0.1 probe warns of.
    pub warning: Option<String>,
    /// The image of every sandbox, where the bridge has only one. Saved files keep the one they had.
    pub image: Option<String>,
    /// How long saved files last after the oldest that they rest on were made; none if for ever.
    pub saved_files_ms: Option<u64>,
    /// Whether a sandbox is sent TERM, and then given time, before the platform stops it.
    pub warns_before_stop: bool,
    /// Whether a sandbox's files can outlast it with no save, as a folder's do.
    pub files_outlast_sandbox: bool,
    /// For a sandbox with an allow-list.
    pub passage: Passage,
    /// Or why the operator's can't be read, which refuses new leases as a bad limit does.
    pub prices: Result<Prices, ErrorBody>,
}

impl Policy {
    pub(crate) fn info(&self, limits: Limits) -> BridgeInfo {
        BridgeInfo {
            kind: self.kind.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            isolation: self.isolation,
            capabilities: self.capabilities.clone(),
            limits,
        }
    }

    pub(crate) fn network_in(&self, image: Option<&str>) -> Network {
        if image.is_some() { Network::Private } else { self.usual_network }
    }

    /// While the operator's prices can't be read, leases that exist are counted at the usual ones.
    pub(crate) fn rates(&self, instance_type: &str) -> Rates {
        self.prices.clone().unwrap_or_default().rates(instance_type)
    }

    /// Whether files that were saved under that image are known to be tied to another than today's.
    pub(crate) fn has_other_image_than(&self, saved_under: &Option<String>) -> bool {
        self.image.is_some() && saved_under.is_some() && self.image != *saved_under
    }

    /// A platform that intercepts connections, in place of a proxy, does so on two ports alone.
    pub(crate) fn check_ports(&self, egress: &Egress) -> Result<(), ErrorBody> {
        let mut hosts = egress.allowed_hosts.iter().chain(egress.protected.values().flatten());
        let other = hosts.find(|host| !matches!(host.port(), None | Some(80 | 443)));
        let Some(host) = other.filter(|_| self.passage.proxy_socket.is_none()) else {
            return Ok(());
        };
        let message =
            format!("this {} bridge can allow only the ports 80 and 443, not {host}", self.kind);
        Err(ErrorBody::new(ErrorCode::Unsupported, message)
            .with_hint("take that entry out of the list"))
    }

    /// Refuses a sandbox that this bridge can't make.
    pub(crate) fn check(&self, spec: &Spec) -> Result<(), ErrorBody> {
        if let (Some(known), Some(asked)) = (&self.instance_types, &spec.instance_type)
            && !known.contains(asked)
        {
            let message = format!("this bridge has no instance type {asked:?}");
            return Err(ErrorBody::new(ErrorCode::Unsupported, message)
                .with_hint(format!("set instanceType to one of {}", known.join(", "))));
        }
        spec.egress.iter().try_for_each(|egress| self.check_ports(egress))?;
        self.prices.as_ref().map_err(Clone::clone)?;
        let has = |need: &str| {
            capability::COMMON.contains(&need) || self.capabilities.iter().any(|has| has == need)
        };
        match spec.needs().find(|need| !has(need)) {
            Some(lacking) => Err(capability::refusal(&self.kind, lacking)),
            None => Ok(()),
        }
    }
}
