//! One generation of a lease, and when it ends.

use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Acquire, BridgeInfo, Lease, LeaseState, Limits, Owner};
use serde::{Deserialize, Serialize};

/// How long after the last request a runner is believed when it says that it is busy.
pub const TRUST_MS: u64 = 24 * 3_600_000;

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
    /// As in [`Lease::end_reason`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Destroyed => "destroyed",
            Self::Expired => "expired",
            Self::Abandoned => "abandoned",
            Self::Idle => "idle",
            Self::Lost => "lost",
            Self::Failed => "failed",
        }
    }

    pub(super) fn explanation(self) -> &'static str {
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub generation: Generation,
    /// How many times it has been joined or resumed.
    pub turn: u64,
    pub state: LeaseState,
    pub end_reason: Option<EndReason>,
    pub owner: Owner,
    pub remote_cwd: String,
    pub reusable: bool,
    pub keep_alive: bool,
    pub sleep_after_ms: u64,
    pub instance_type: Option<String>,
    pub internet: bool,
    pub created_at: u64,
    pub last_active_at: u64,
    /// The last request or renewal.
    pub last_heard_at: u64,
    pub held_until: Option<u64>,
    pub expires_at: Option<u64>,
    /// The generations that the latest acquires to join it proposed, by which a repeat is known.
    #[serde(default)]
    pub joiners: Vec<Generation>,
}

impl Record {
    pub(super) fn new(wish: &Acquire, limits: &Limits, now: u64) -> Self {
        let short = |text: &Option<String>| text.as_ref().map(|text| format!("{text:.200}"));
        Self {
            generation: wish.generation.clone(),
            turn: 0,
            state: LeaseState::Starting,
            end_reason: None,
            owner: Owner {
                client: short(&wish.owner.client),
                company_id: short(&wish.owner.company_id),
                environment_id: short(&wish.owner.environment_id),
                run_id: short(&wish.owner.run_id),
                issue_id: short(&wish.owner.issue_id),
                agent_id: short(&wish.owner.agent_id),
            },
            remote_cwd: wish.cwd.clone(),
            reusable: wish.reusable,
            keep_alive: wish.keep_alive,
            sleep_after_ms: wish.sleep_after_ms,
            instance_type: short(&wish.instance_type),
            internet: wish.internet,
            created_at: now,
            last_active_at: now,
            last_heard_at: now,
            held_until: wish.held.then(|| now.saturating_add(limits.hold_ms)),
            expires_at: wish.expires_at,
            joiners: Vec::new(),
        }
    }

    /// Whether its end is yet to be decided.
    pub fn is_open(&self) -> bool {
        matches!(self.state, LeaseState::Starting | LeaseState::Running)
    }

    pub(super) fn touch(&mut self, now: u64) {
        self.last_active_at = self.last_active_at.max(now);
        self.last_heard_at = self.last_heard_at.max(now);
    }

    /// How long it may be idle; none if for ever.
    pub fn idle_limit(&self, limits: &Limits) -> Option<u64> {
        match self.keep_alive {
            true => self.held_until.is_none().then_some(limits.max_idle_ms),
            false => Some(self.sleep_after_ms.min(limits.max_idle_ms)),
        }
    }

    /// The end that no activity puts off.
    pub fn hard_deadline(&self) -> Option<(u64, EndReason)> {
        let expiry = self.expires_at.map(|at| (at, EndReason::Expired));
        let hold = self.held_until.map(|at| (at, EndReason::Abandoned));
        expiry.into_iter().chain(hold).min_by_key(|(at, _)| *at)
    }

    /// When and why it ends if nothing more happens.
    pub fn deadline(&self, limits: &Limits) -> Option<(u64, EndReason)> {
        let idle = self
            .idle_limit(limits)
            .map(|ms| (self.last_active_at.saturating_add(ms), EndReason::Idle));
        self.hard_deadline()
            .into_iter()
            .chain(idle)
            .min_by_key(|(at, _)| *at)
            .filter(|_| self.is_open())
    }

    /// The record as clients see it.
    pub fn view(&self, id: &LeaseId, bridge: BridgeInfo, now: u64) -> Lease {
        Lease {
            id: id.clone(),
            generation: self.generation.clone(),
            turn: self.turn,
            state: self.state,
            end_reason: self.end_reason.map(|reason| reason.name().into()),
            owner: self.owner.clone(),
            remote_cwd: self.remote_cwd.clone(),
            reusable: self.reusable,
            keep_alive: self.keep_alive,
            created_at: self.created_at,
            last_active_at: self.last_active_at,
            held_until: self.held_until,
            expires_at: self.expires_at,
            deadline: self.deadline(&bridge.limits).map(|(at, _)| at),
            now,
            bridge,
            commands: Vec::new(),
            events: Vec::new(),
            holder: None,
            holders: Vec::new(),
            end_cause: None,
            name: None,
            instance_type: None,
            spec: None,
        }
    }
}
