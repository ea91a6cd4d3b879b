//! What truly differs between bridges, and the limits that do not.

use bridge_wire::capability;
use bridge_wire::egress::Egress;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{BridgeInfo, Isolation, Limits};
use bridge_wire::spec::Spec;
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
    /// The longest that a start may take.
    pub start_limit_ms: u64,
    /// What its operator should know of its isolation.
    pub warning: Option<String>,
    /// The image of every sandbox, where the bridge has only one. Saved files keep the one they had.
    pub image: Option<String>,
    /// How long saved files last after the oldest that they rest on were made; none if for ever.
    pub saved_files_ms: Option<u64>,
    /// Whether a sandbox is sent TERM, and then given time, before the platform stops it.
    pub warns_before_stop: bool,
    /// Whether a sandbox's files can outlast it with no save, as a folder's do.
    pub files_outlast_sandbox: bool,
    /// Where a sandbox with an allow-list finds the certificate that it must trust.
    pub authority_file: String,
    /// Whether a sandbox's network ends at a gateway that is told the rules. Otherwise a platform
    /// intercepts the connections of one that has an allow-list, and asks about each.
    pub has_gateways: bool,
    /// Or why the operator's can't be read, which refuses new leases as a bad limit does.
    pub prices: Result<Prices, ErrorBody>,
}

impl Policy {
    pub(crate) fn info(&self, limits: Limits) -> BridgeInfo {
        BridgeInfo {
            kind: self.kind.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            isolation: self.isolation,
            caveat: self.warning.clone(),
            capabilities: self.capabilities.clone(),
            limits,
        }
    }

    /// How a sandbox of this spec is isolated.
    pub(crate) fn isolation_of(&self, spec: &Spec) -> Isolation {
        match spec.image.is_some() || self.isolation == Isolation::Container {
            true => Isolation::Container,
            false => spec.isolation.unwrap_or(self.isolation),
        }
    }

    /// While the operator's prices can't be read, leases that exist are counted at the usual ones.
    pub(crate) fn rates(&self, instance_type: &str) -> Rates {
        self.prices.clone().unwrap_or_default().rates(instance_type)
    }

    /// Whether files that were saved under that image are known to be tied to another than today's.
    pub(crate) fn has_other_image_than(&self, saved_under: &Option<String>) -> bool {
        self.image.is_some() && saved_under.is_some() && self.image != *saved_under
    }

    /// A platform that intercepts connections, in place of a gateway, does so on two ports alone.
    pub(crate) fn check_ports(&self, egress: &Egress) -> Result<(), ErrorBody> {
        let mut hosts = egress.allowed_hosts.iter().chain(egress.protected.values().flatten());
        let other = hosts.find(|host| !matches!(host.port(), None | Some(80 | 443)));
        let Some(host) = other.filter(|_| !self.has_gateways) else {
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
