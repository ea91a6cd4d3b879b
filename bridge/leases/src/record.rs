//! What is stored of one lease.

use bridge_wire::egress::{Egress, HostPattern, NetworkReport};
use bridge_wire::ids::Generation;
use bridge_wire::lease::{Acquire, EndReason, Event, Isolation, Limits, Owner, Saving};
use bridge_wire::snapshot::script_digest;
use bridge_wire::spec::{Network, Spec};
use bridge_wire::usage::dollars;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::addresses::digest;
use crate::holders::Holders;
use crate::meter::Meter;
use crate::policy::Policy;
use crate::previews::Previews;
use crate::prices::DEFAULT_INSTANCE_TYPE;
use crate::sleep::{SavedFiles, Sleep};

/// One generation of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub generation: Generation,
    pub state: State,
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
    /// The image of the snapshot or the lease that it started from.
    pub inherited_image: Option<String>,
    #[serde(default)]
    pub sleep: Sleep,
    /// What it may reach now, and the hosts that its sandbox has asked for. None stands for
    /// [`Self::egress`], with nothing asked.
    #[serde(default)]
    pub network: Option<NetworkReport>,
    #[serde(default)]
    pub previews: Previews,
    #[serde(default)]
    pub meter: Meter,
    /// The holder whose agent has worked here, for as long as the sandbox has the only copy of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfetched_by: Option<u64>,
    /// Whether each step of its workspace is recorded.
    #[serde(default)]
    pub has_history: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ingress: Option<OpenIngress>,
}

/// A record is listed and copied, so it has only a digest of the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenIngress {
    pub port: u16,
    pub key_digest: String,
}

impl Record {
    /// `named` is whether its client names its holder in later requests.
    pub fn new(acquire: &Acquire, named: bool, limits: Limits, now: u64) -> Self {
        let egress = acquire.spec.egress.clone().map(|it| it.reaching(&acquire.spec.reach));
        Self {
            generation: acquire.generation.clone(),
            state: State::Starting,
            end_reason: None,
            end_cause: None,
            reusable: acquire.keeping.reusable,
            name: acquire.name.clone(),
            blueprint: Blueprint::of(acquire, &acquire.generation),
            terms: Terms::of(acquire, acquire.cwd.clone()),
            boot: Boot::default(),
            holders: Holders::first(acquire, named, now.saturating_add(limits.hold_ms)),
            destroy_when_free: false,
            limits,
            created_at: now,
            last_active_at: now,
            last_heard_at: now,
            events: Vec::new(),
            inherited_image: None,
            sleep: Sleep::default(),
            network: egress.map(NetworkReport::new),
            previews: Previews::default(),
            meter: Meter::default(),
            unfetched_by: None,
            has_history: acquire.keeping.has_history,
            ingress: None,
        }
    }

    /// Whether it is the generation that a request names. A 0.1 client names none.
    pub fn is(&self, generation: Option<&Generation>) -> bool {
        generation.is_none_or(|named| *named == self.generation)
    }

    /// Whether its end is yet to be decided.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Starting | State::Running)
    }

    /// Whether it sleeps where it would otherwise end without its owner asking.
    pub fn saves_files(&self) -> bool {
        self.sleeps_at_release() || self.terms.saving != Saving::Never
    }

    /// Whether that goes for plain idling too.
    pub fn sleeps_when_idle(&self) -> bool {
        self.sleeps_at_release() || self.terms.saving == Saving::Always
    }

    /// Whether it sleeps as soon as its last holder has left.
    pub fn sleeps_at_release(&self) -> bool {
        self.terms.sleeps || self.unfetched_by.is_some()
    }

    /// Notes that its next sandbox starts from these files.
    pub fn start_from(&mut self, files: &SavedFiles, policy: &Policy) {
        self.boot.expected_mark = files.mark.clone();
        self.sleep.restored = Some(files.clone()).filter(|_| !policy.files_outlast_sandbox);
    }

    pub fn image(&self) -> Option<String> {
        self.inherited_image.clone().or(self.blueprint.spec.image.clone())
    }

    /// Its blueprint's spec, with what it has inherited and what has been changed since.
    pub fn spec(&self, policy: &Policy) -> Spec {
        let mut spec = Spec {
            instance_type: Some(self.blueprint.instance_type.clone()),
            image: self.image(),
            egress: self.allow_list().cloned(),
            ..self.blueprint.spec.clone()
        };
        // Its files have paths of the machine in them, so it stays as it is where bubblewrap comes.
        let landlock = self.boot.isolation.filter(|it| *it == Isolation::Landlock);
        spec.isolation = spec.isolation.or(landlock);
        let running = self.boot.isolation.filter(|_| self.boot.id.is_some());
        let usual = Network::usual(running.unwrap_or(policy.isolation_of(&spec)));
        let asked = if self.boot.shares_network { Some(Network::Shared) } else { spec.network };
        spec.network = asked.or(Some(usual));
        if let Some(NetworkReport { egress, .. }) = &self.network {
            spec.reach.retain(|port| egress.allowed_hosts.contains(&HostPattern::localhost(*port)));
        }
        spec
    }

    pub fn allow_list(&self) -> Option<&Egress> {
        self.network.as_ref().map(|traffic| &traffic.egress).filter(|egress| !egress.is_open)
    }

    /// What its sandbox may reach through a gateway now.
    pub fn egress(&self) -> Egress {
        match (&self.network, self.blueprint.spec.network) {
            (Some(traffic), _) => traffic.egress.clone(),
            (None, Some(Network::None)) => Egress::default(),
            (None, _) => Egress::open().reaching(&self.blueprint.spec.reach),
        }
    }

    pub fn budget(&self) -> String {
        dollars(self.meter.budget_nano_usd().unwrap_or(0))
    }

    /// A clause for a person.
    pub fn budget_is_spent(&self) -> String {
        format!("it has used up its budget of {}", self.budget())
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

/// What a sandbox is made from. Runs share one only if it [serves](Self::serves) both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Blueprint {
    pub instance_type: String,
    /// It holds no secret: its variables have names and no values, and its script is a digest.
    pub spec: Spec,
    /// Of the variables, if there are any.
    pub env_digest: Option<String>,
}

impl Blueprint {
    pub fn of(acquire: &Acquire, salt: &Generation) -> Self {
        let mut spec = Spec { secrets: Vec::new(), fork_of: None, ..acquire.spec.clone() };
        let env_digest = (!spec.env.is_empty()).then(|| digest(&json!([salt, spec.env]), 32));
        spec.setup_script = spec.setup_script.as_deref().map(script_digest);
        spec.env.values_mut().for_each(String::clear);
        spec.preinstall.iter_mut().for_each(|preinstall| preinstall.script.clear());
        let instance_type = spec.instance_type.take().unwrap_or(DEFAULT_INSTANCE_TYPE.into());
        Self { instance_type, spec, env_digest }
    }

    /// Whether a sandbox of this kind serves a run that asks for that one. A sandbox that is kept is
    /// not given up merely because only one of the two has programs installed for it.
    pub fn serves(&self, mut asked: Self) -> bool {
        if self.spec.preinstall.is_none() || asked.spec.preinstall.is_none() {
            asked.spec.preinstall = self.spec.preinstall.clone();
        }
        let network = |blueprint: &Self| blueprint.spec.network.unwrap_or(Network::Private);
        if network(self) == network(&asked) {
            asked.spec.network = self.spec.network;
        }
        *self == asked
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
    #[serde(default)]
    pub sleeps: bool,
    #[serde(default)]
    pub saving: Saving,
    /// The workspace as it was asked for, which an unisolated sandbox moves into its own folder.
    pub asked_cwd: Option<String>,
}

impl Terms {
    pub fn of(acquire: &Acquire, remote_cwd: String) -> Self {
        Self {
            owner: acquire.owner.clone(),
            remote_cwd,
            keep_alive: acquire.keeping.keep_alive,
            sleep_after_ms: acquire.keeping.sleep_after_ms,
            expires_at: acquire.keeping.expires_at,
            sleeps: acquire.keeping.sleeps,
            saving: acquire.keeping.saving,
            asked_cwd: Some(acquire.cwd.clone()),
        }
    }

    /// A run that has nothing to save does not make an earlier run's files disposable.
    pub fn after(self, earlier: &Self) -> Self {
        let saving = if self.saving == Saving::Never { earlier.saving } else { self.saving };
        Self { saving, ..self }
    }

    /// A fork has its own owner, expiry and saving, and otherwise idles as its source does.
    pub fn of_fork(&self, source: Self) -> Self {
        Self {
            owner: self.owner.clone(),
            expires_at: self.expires_at,
            sleeps: self.sleeps || source.sleeps,
            saving: self.saving,
            remote_cwd: source.asked_cwd.clone().unwrap_or(source.remote_cwd.clone()),
            ..source
        }
    }
}

/// What is known of the sandbox that runs for a lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Boot {
    /// The runner's boot id, once it has answered.
    pub id: Option<String>,
    /// Where it may differ from the bridge's usual one.
    pub isolation: Option<Isolation>,
    /// It was started when the machine's network was the usual one, and has that until it stops.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shares_network: bool,
    /// The mark that a starting runner must find, to prove that saved files were restored.
    pub expected_mark: Option<String>,
    /// The digest of what the runner was last told in a `Prepare`.
    pub prepared: Option<String>,
}

/// How far a lease has come in its life. One that is `Running` may be awake or [asleep](Sleep).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Starting,
    Running,
    /// Its end is decided and not yet confirmed.
    Ending,
    Ended,
}
