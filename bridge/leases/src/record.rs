//! What is stored for one lease id.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId, hex};
use bridge_wire::lease::{Acquire, Event, LeaseState, Limits, Owner};
use bridge_wire::spec::Spec;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::holders::Holders;
use crate::policy::{DEFAULT_INSTANCE_TYPE, REMEMBER_MS};

const KEPT_GENERATIONS: usize = 64;

/// All that is known of one lease id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// Grows with every save, so that the register can tell old news from new.
    pub(crate) revision: u64,
    /// The latest generation; none if the id has only ever been destroyed.
    pub(crate) lease: Option<Record>,
    /// The generations that can't be acquired again, oldest first.
    pub(crate) ended: Vec<Generation>,
    /// When all this may be forgotten, if no lease is live by then.
    pub(crate) forget_at: u64,
    /// Whether the register has yet to hear that the lease has ended.
    pub(crate) slot_to_free: bool,
}

impl Ledger {
    /// The generation that has, or may have, a sandbox.
    pub fn live_generation(&self) -> Option<&Generation> {
        let live = self.lease.as_ref().filter(|lease| lease.state != LeaseState::Ended);
        live.map(|lease| &lease.generation)
    }

    /// False for an id that has only ever been destroyed.
    pub fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    /// When an id with no live lease is forgotten.
    pub fn forget_at(&self) -> u64 {
        self.forget_at
    }

    /// Counts a generation as ended, whether or not it ever ran.
    pub(crate) fn bury(&mut self, generation: &Generation, now: u64) {
        self.ended.retain(|other| other != generation);
        self.ended.push(generation.clone());
        self.ended.drain(..self.ended.len().saturating_sub(KEPT_GENERATIONS));
        self.forget_at = now + REMEMBER_MS;
    }

    /// The answer to a request for a generation that takes none. None names the latest.
    pub(crate) fn lost(&self, id: &LeaseId, generation: Option<&Generation>) -> ErrorBody {
        let named = self.lease.as_ref().filter(|lease| lease.is(generation));
        let why = match named.and_then(|lease| Some((lease.end_reason?, &lease.end_cause))) {
            Some((reason, Some(cause))) => format!("{} ({cause})", reason.explanation()),
            Some((reason, None)) => reason.explanation().into(),
            None => "it has ended, or this bridge never had it".into(),
        };
        ErrorBody::new(ErrorCode::LeaseLost, format!("lease {id} is lost: {why}"))
            .with_hint("acquire a new lease")
    }
}

/// One generation of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub generation: Generation,
    pub state: LeaseState,
    pub end_reason: Option<EndReason>,
    pub end_cause: Option<String>,
    pub reusable: bool,
    pub name: Option<String>,
    pub blueprint: Blueprint,
    pub terms: Terms,
    pub boot: Boot,
    pub holders: Holders,
    /// A run has destroyed it while others held it, so it ends when the last has left.
    pub destroy_when_free: bool,
    /// The operator's limits when they could last be read.
    pub limits: Limits,
    pub created_at: u64,
    pub last_active_at: u64,
    /// The last request or renewal. Unlike `last_active_at`, the runner's word never moves it.
    pub last_heard_at: u64,
    pub events: Vec<Event>,
}

impl Record {
    pub fn new(acquire: &Acquire, limits: Limits, now: u64) -> Self {
        Self {
            generation: acquire.generation.clone(),
            state: LeaseState::Starting,
            end_reason: None,
            end_cause: None,
            reusable: acquire.reusable,
            name: acquire.name.clone(),
            blueprint: Blueprint::of(acquire, &acquire.generation),
            terms: Terms::of(acquire, acquire.cwd.clone()),
            boot: Boot::default(),
            holders: Holders::first(acquire, now.saturating_add(limits.hold_ms)),
            destroy_when_free: false,
            limits,
            created_at: now,
            last_active_at: now,
            last_heard_at: now,
            events: Vec::new(),
        }
    }

    /// Whether it is the generation that a request names. A 0.1 client names none.
    pub fn is(&self, generation: Option<&Generation>) -> bool {
        generation.is_none_or(|named| *named == self.generation)
    }

    /// Whether its end is yet to be decided.
    pub fn is_open(&self) -> bool {
        matches!(self.state, LeaseState::Starting | LeaseState::Running)
    }

    pub fn touch(&mut self, now: u64) {
        self.last_active_at = self.last_active_at.max(now);
        self.last_heard_at = self.last_heard_at.max(now);
    }

    /// When a hold that is renewed now runs out.
    pub fn hold_from(&self, now: u64) -> u64 {
        now.saturating_add(self.limits.hold_ms)
    }
}

/// What a sandbox is made from, with the defaults filled in. Runs share one only if this is equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Blueprint {
    pub instance_type: String,
    /// Its variables have names and no values, which may be secrets.
    pub spec: Spec,
    /// Of the variables, if there are any.
    pub env_digest: Option<String>,
}

impl Blueprint {
    pub fn of(acquire: &Acquire, salt: &Generation) -> Self {
        let mut spec = acquire.spec.clone();
        let env_digest = (!spec.env.is_empty())
            .then(|| hex(&Sha256::digest(serde_json::json!([salt, spec.env]).to_string())));
        spec.env.values_mut().for_each(String::clear);
        let instance_type = acquire.instance_type.as_deref().unwrap_or(DEFAULT_INSTANCE_TYPE);
        Self { instance_type: instance_type.into(), spec, env_digest }
    }
}

/// What a run that joins a lease may change about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub owner: Owner,
    pub remote_cwd: String,
    pub keep_alive: bool,
    pub sleep_after_ms: u64,
    pub expires_at: Option<u64>,
}

impl Terms {
    pub fn of(acquire: &Acquire, remote_cwd: String) -> Self {
        let Acquire { keep_alive, sleep_after_ms, expires_at, .. } = *acquire;
        Self { owner: acquire.owner.clone(), remote_cwd, keep_alive, sleep_after_ms, expires_at }
    }
}

/// What is known of the sandbox that runs for a lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Boot {
    /// The runner's boot id, once it has answered.
    pub id: Option<String>,
    /// Whether the runner can stop one holder's commands alone.
    pub knows_holders: bool,
    /// Where it may differ from the bridge's usual one.
    pub isolation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EndReason {
    Destroyed,
    Expired,
    Abandoned,
    Idle,
    Lost,
    Failed,
}

impl EndReason {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Destroyed => "it was destroyed",
            Self::Expired => "it expired",
            Self::Abandoned => "its holder stopped renewing it",
            Self::Idle => "it was idle for too long",
            Self::Lost => "its sandbox is gone",
            Self::Failed => "its sandbox failed to start",
        }
    }
}
