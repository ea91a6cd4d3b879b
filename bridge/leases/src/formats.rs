//! The stored form of a [`Ledger`], and the migration of earlier versions.

use bridge_wire::ids::Generation;
use bridge_wire::lease::{Acquire, EndReason, Keeping, Limits, Owner, Saving};
use bridge_wire::spec::{Network, Spec};
use serde::{Deserialize, Serialize};

use crate::ledger::Ledger;
use crate::policy::{Policy, REMEMBER_MS};
use crate::record::{Record, State};

const VERSION: u32 = 3;

/// Why a stored record can't be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("a later bridge stored it, in format {0}")]
    Newer(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

impl Ledger {
    pub fn encode(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u32,
            #[serde(flatten)]
            ledger: &'a Ledger,
        }
        serde_json::json!(Versioned { version: VERSION, ledger: self }).to_string()
    }

    /// Reads what this or any earlier bridge stored.
    pub fn decode(stored: &[u8], policy: &Policy) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
            ledger: Option<serde::de::IgnoredAny>,
        }
        let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
        let Header { version, ledger } = serde_json::from_slice(stored).map_err(damaged)?;
        match (version, ledger) {
            (Some(VERSION), _) => serde_json::from_slice(stored),
            (Some(2), _) => serde_json::from_slice(stored).map(|mut ledger: Self| {
                ledger.lease.iter_mut().for_each(migrate_v2);
                ledger
            }),
            (Some(1), Some(_)) => {
                serde_json::from_slice(stored).map(|it| ObjectV1::migrate(it, policy))
            }
            (Some(1), None) => serde_json::from_slice(stored).map(|it| FileV1::migrate(it, policy)),
            // A row of the register, whose table's name had the version.
            (None, _) => serde_json::from_slice(stored).map(|lease: RecordV1| Self {
                lease: Some(lease.migrate(policy)),
                ..Self::default()
            }),
            (Some(format), _) => return Err(Unreadable::Newer(format)),
        }
        .map_err(damaged)
    }
}

fn migrate_v2(lease: &mut Record) {
    lease.terms.saving = saving_of(&lease.terms.owner);
    // Without an image it was filled in where no network was asked for.
    if lease.image().is_none() && lease.blueprint.spec.network == Some(Network::Shared) {
        lease.blueprint.spec.network = None;
        lease.boot.shares_network = lease.sleep.files().is_none();
    }
}

/// For a record from before version 3. A 0.1 client expects its leases to end.
fn saving_of(owner: &Owner) -> Saving {
    if owner.client.as_deref() == Some("0.1") { Saving::Never } else { Saving::Always }
}

/// The local bridge's `leases/ID.json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileV1 {
    lease: Option<RecordV1>,
    /// Newest first.
    ended: Vec<Generation>,
    ended_at: u64,
}

impl FileV1 {
    fn migrate(self, policy: &Policy) -> Ledger {
        Ledger {
            lease: self.lease.map(|lease| lease.migrate(policy)),
            ended: self.ended.into_iter().rev().collect(),
            forget_at: self.ended_at.saturating_add(REMEMBER_MS),
            ..Ledger::default()
        }
    }
}

/// A lease's Durable Object.
#[derive(Deserialize)]
struct ObjectV1 {
    revision: u64,
    ledger: LedgerV1,
    runner: Option<RunnerV1>,
    untold: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LedgerV1 {
    lease: Option<RecordV1>,
    ended: Vec<Generation>,
    forget_at: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunnerV1 {
    boot_id: Option<String>,
}

impl ObjectV1 {
    fn migrate(self, policy: &Policy) -> Ledger {
        let LedgerV1 { lease, ended, forget_at } = self.ledger;
        let mut lease = lease.map(|lease| lease.migrate(policy));
        if let Some((lease, runner)) = lease.as_mut().zip(self.runner) {
            lease.boot.id = runner.boot_id;
        }
        Ledger {
            revision: self.revision,
            lease,
            ended,
            forget_at,
            slot_to_free: self.untold,
            ..Ledger::default()
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordV1 {
    generation: Generation,
    turn: u64,
    state: State,
    end_reason: Option<EndReason>,
    owner: Owner,
    remote_cwd: String,
    reusable: bool,
    keep_alive: bool,
    sleep_after_ms: u64,
    instance_type: Option<String>,
    internet: bool,
    /// Only on Cloudflare.
    max_idle_ms: Option<u64>,
    created_at: u64,
    last_active_at: u64,
    last_heard_at: u64,
    held_until: Option<u64>,
    expires_at: Option<u64>,
    #[serde(default)]
    joiners: Vec<Generation>,
}

impl RecordV1 {
    fn migrate(self, policy: &Policy) -> Record {
        let network = (!self.internet).then_some(Network::None);
        let saving = saving_of(&self.owner);
        let acquire = Acquire {
            generation: self.generation,
            owner: self.owner,
            name: None,
            cwd: self.remote_cwd,
            previews: Vec::new(),
            keeping: Keeping {
                reusable: self.reusable,
                held: self.held_until.is_some(),
                keep_alive: self.keep_alive,
                sleep_after_ms: self.sleep_after_ms,
                expires_at: self.expires_at,
                saving,
                ..Keeping::default()
            },
            spec: Spec { instance_type: self.instance_type, network, ..Spec::default() },
        };
        let usual = Limits::default();
        let limits = Limits { max_idle_ms: self.max_idle_ms.unwrap_or(usual.max_idle_ms), ..usual };
        let mut lease = Record::new(&acquire, false, limits, self.created_at);
        lease.boot.shares_network = self.internet && policy.has_gateways;
        lease.state = self.state;
        lease.end_reason = self.end_reason;
        lease.last_active_at = self.last_active_at;
        lease.last_heard_at = self.last_heard_at;
        // That format has one hold, which becomes the latest holder's.
        lease.holders.latest = self.turn;
        lease.holders.keys = self.joiners.into_iter().map(|key| (key, self.turn)).collect();
        lease.holders.present.retain_mut(|holder| {
            holder.id = self.turn;
            holder.held_until = self.held_until;
            acquire.keeping.held
        });
        lease
    }
}
