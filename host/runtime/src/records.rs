//! Defaults, questions and words for the WIT's records.

use std::fmt::Debug;

use crate::bindings::*;

impl Command {
    /// A program and its arguments, with every default.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            cwd: None,
            env: Vec::new(),
            timeout_ms: None,
            terminal: None,
            control_traffic: false,
        }
    }

    /// `sh -c SCRIPT`.
    pub fn shell(script: impl Into<String>) -> Self {
        Self::new(["sh".into(), "-c".into(), script.into()])
    }
}

impl LeaseRequest {
    /// A held lease, with every default.
    pub fn for_run(run_id: impl Into<String>) -> Self {
        Self {
            purpose: Purpose::Run,
            run_id: run_id.into(),
            attempt_id: None,
            agent_id: None,
            workspace_id: None,
            name: None,
            cwd: None,
            spec: Spec::default(),
            tenure: Tenure::Held,
            when_idle: None,
            sleep_after_ms: None,
            expires_at: None,
            budget_nano_usd: None,
        }
    }

    /// A person's own lease, which nobody renews.
    pub fn by_hand(run_id: impl Into<String>) -> Self {
        Self { purpose: Purpose::Person, tenure: Tenure::UntilIdle, ..Self::for_run(run_id) }
    }
}

/// The bridge's usual sandbox.
#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Spec {
    fn default() -> Self {
        Self {
            image: None,
            mounts: Vec::new(),
            network: None,
            memory_bytes: None,
            milli_cpus: None,
            disk_bytes: None,
            isolation: None,
            reach: Vec::new(),
            env: Vec::new(),
            snapshot: None,
            setup_script: None,
            allowed_hosts: None,
            protected: Vec::new(),
        }
    }
}

impl LeaseView {
    /// When the last hold lapses unless it is renewed; none if no run holds the lease.
    pub fn held_until(&self) -> Option<u64> {
        self.holders.iter().filter_map(|holder| holder.held_until).max()
    }

    pub fn running_commands(&self) -> impl Iterator<Item = &CommandView> {
        self.commands.iter().filter(|command| command.status.is_none())
    }

    /// Whether it has gone back to the files of its last sleep, and sleeps until it is resumed.
    pub fn is_rolled_back(&self) -> bool {
        self.state == LeaseState::Asleep && self.chain.is_some_and(|it| it.rolled_back_to.is_some())
    }

    /// The last step of a sandbox that this very lease has lost, or that ended with it.
    pub fn own_kept_step(&self) -> Option<&KeptStep> {
        self.history.kept.as_ref().filter(|kept| kept.lease.generation() == self.lease.generation())
    }

    /// Its budget, if that is used up.
    pub fn spent_budget(&self) -> Option<Budget> {
        self.budget.filter(|budget| budget.charged_nano_usd >= budget.nano_usd)
    }
}

impl Lease {
    /// The metadata, parsed.
    pub fn metadata_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.metadata).unwrap_or_default()
    }

    /// Tells it from other leases of the same id, on a bridge that can.
    pub fn generation(&self) -> Option<String> {
        self.metadata_json()["bridgeLease"]["generation"].as_str().map(Into::into)
    }

    /// The workspace, as commands see it.
    pub fn remote_cwd(&self) -> Option<String> {
        self.metadata_json().get("remoteCwd")?.as_str().map(Into::into)
    }
}

impl From<Isolation> for bridge_wire::lease::Isolation {
    fn from(isolation: Isolation) -> Self {
        match isolation {
            Isolation::Container => Self::Container,
            Isolation::Bubblewrap => Self::Bubblewrap,
            Isolation::Landlock => Self::Landlock,
            Isolation::None => Self::None,
        }
    }
}

impl Isolation {
    /// What follows "commands are".
    pub fn in_words(self) -> &'static str {
        bridge_wire::lease::Isolation::from(self).in_words()
    }

    /// Whether a sandbox has a `/` and a network of its own, and is not a folder of the machine.
    pub fn has_namespaces(self) -> bool {
        bridge_wire::lease::Isolation::from(self).has_namespaces()
    }

    /// What a sandbox has of a network, as what follows "with". `network` is that of its spec.
    pub fn network_in_words(self, network: Option<Network>) -> &'static str {
        match (self, network) {
            (Self::None, _) | (_, Some(Network::Shared)) => "the network of the bridge's machine",
            (_, Some(Network::None)) => "no network but a loopback of their own",
            (Self::Landlock, _) => "the ports of the bridge's machine, but not its services",
            (Self::Container | Self::Bubblewrap, _) => "a network of their own",
        }
    }
}

impl Bridge {
    /// Whether it lists this capability; WIT's `bridge` has their names.
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }
}

/// A case of one of the WIT's enums as people and programs are shown it: its name, in lower case.
pub fn word(case: impl Debug) -> String {
    // The generated code names a case only here, as `Severity::Warning`.
    format!("{case:?}").rsplit("::").next().unwrap_or_default().to_lowercase()
}
