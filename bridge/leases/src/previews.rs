//! What is stored of previews: in a lease's record, and at each one's own address.

use bridge_wire::ids::{LeaseId, LeaseRef};
use bridge_wire::preview::Expose;
use serde::{Deserialize, Serialize};

use crate::addresses;

/// How many addresses are remembered as revoked, so that a late repeat reopens none.
const KEPT_REVOKED: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Previews {
    pub all: Vec<Preview>,
    pub revoked: Vec<LeaseId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub port: u16,
    /// The hash of its token.
    pub address: LeaseId,
    pub expires_at: u64,
    /// For one that an acquire asked for: how long it lasts after each run's sign of life.
    pub standing_ms: Option<u64>,
    /// Whether its address is known to lead here.
    pub is_pointed: bool,
    /// Whether a standing one has expired, and its visitors have been cut off.
    pub has_lapsed: bool,
}

/// What the machine at a preview's address keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pointer {
    pub lease: LeaseRef,
    /// When to ask the lease whether this is still needed.
    pub check_at: u64,
}

impl Previews {
    /// The port's preview, which is made with this token if it has none.
    pub fn open(&mut self, expose: &Expose, now: u64) -> &mut Preview {
        let index = self.all.iter().position(|it| it.port == expose.port).unwrap_or_else(|| {
            self.all.push(Preview {
                port: expose.port,
                address: addresses::preview(&expose.token),
                expires_at: 0,
                standing_ms: None,
                is_pointed: false,
                has_lapsed: false,
            });
            self.all.len() - 1
        });
        let preview = &mut self.all[index];
        preview.expires_at = now + expose.ttl_ms;
        preview.has_lapsed = false;
        preview
    }

    pub fn of_port(&self, port: u16) -> Option<&Preview> {
        self.all.iter().find(|preview| preview.port == port)
    }

    pub fn revoke(&mut self, port: u16) -> bool {
        let before = self.all.len();
        self.revoked.extend(self.all.extract_if(.., |it| it.port == port).map(|it| it.address));
        self.revoked.drain(..self.revoked.len().saturating_sub(KEPT_REVOKED));
        self.all.len() < before
    }

    pub fn renew_standing(&mut self, now: u64) {
        for preview in &mut self.all {
            if let Some(ms) = preview.standing_ms {
                preview.expires_at = now + ms;
                preview.has_lapsed = false;
            }
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Preview> {
        self.all.iter().filter(|preview| !preview.has_lapsed)
    }

    /// Returns the ports whose previews have just expired.
    pub fn expire(&mut self, now: u64) -> Vec<u16> {
        let ports = self.live().filter(|it| it.expires_at <= now).map(|it| it.port).collect();
        self.all.retain_mut(|preview| {
            preview.has_lapsed = preview.expires_at <= now;
            !preview.has_lapsed || preview.standing_ms.is_some()
        });
        ports
    }
}
