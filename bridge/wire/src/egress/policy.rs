//! A sandbox's policy for outbound traffic, and its limits.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::host::{is_local_network, is_loopback, is_private};
use super::pattern::HostPattern;
use crate::command::is_variable_name;

const MOST_HOSTS: usize = 256;
const MOST_VARIABLES: usize = 32;
const MOST_HOSTS_OF_VARIABLE: usize = 16;
const LONGEST_NAME: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Egress {
    /// Everything else is closed, the hosts of a protected variable too.
    pub allowed_hosts: Vec<HostPattern>,
    /// Each protected variable's name, and the hosts that may be sent its value.
    pub protected: BTreeMap<String, Vec<HostPattern>>,
    /// Nobody has given it a list, so `*` stands for the local network too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_open: bool,
}

impl Egress {
    /// The policy that two settings ask for, if they ask for one. Protected variables alone leave
    /// every host allowed. With a list, even an empty one, their hosts are added to it.
    pub fn new(
        allowed: Option<Vec<HostPattern>>,
        protected: Vec<(String, Vec<HostPattern>)>,
    ) -> Option<Self> {
        if allowed.is_none() && protected.is_empty() {
            return None;
        }
        let mut egress = Self::default();
        let has_list = allowed.is_some();
        egress.allow(allowed.unwrap_or_else(|| vec![HostPattern::any()]));
        for (name, hosts) in protected {
            if has_list {
                egress.allow(hosts.clone());
            }
            add_new(egress.protected.entry(name).or_default(), hosts);
        }
        Some(egress)
    }

    /// That of a local sandbox with no list: the internet and the local network.
    pub fn open() -> Self {
        Self { allowed_hosts: vec![HostPattern::any()], is_open: true, ..Self::default() }
    }

    /// The same, with these ports of the bridge's machine.
    pub fn reaching(mut self, ports: &[u16]) -> Self {
        self.allow(ports.iter().copied().map(HostPattern::localhost).collect());
        self
    }

    /// Whether an entry has this very name, which may then lead to any address.
    pub fn names(&self, host: &str) -> bool {
        let mut listed = self.allowed_hosts.iter().chain(self.protected.values().flatten());
        listed.any(|pattern| pattern.host() == host)
    }

    /// Whether a host that no entry names may lead to this address.
    pub fn admits(&self, address: IpAddr) -> bool {
        !is_private(address) || self.is_open && is_local_network(address)
    }

    /// Adds those that are not listed yet. [`Self::check`] then says whether they fit.
    pub fn allow(&mut self, hosts: Vec<HostPattern>) {
        add_new(&mut self.allowed_hosts, hosts);
    }

    /// The allowed hosts that are on the loopback of the bridge's machine, and are listed by name.
    pub fn loopback_hosts(&self) -> Vec<HostPattern> {
        let is_allowed = |host: &HostPattern| self.allowed_hosts.iter().any(|it| it.includes(host));
        let listed = self.allowed_hosts.iter().chain(self.protected.values().flatten());
        let named = listed.filter(|it| is_loopback(it.host()) && !it.host().starts_with('*'));
        named.filter(|it| is_allowed(it)).cloned().collect()
    }

    pub fn check(&self) -> Result<(), String> {
        if self.allowed_hosts.len() > MOST_HOSTS {
            return Err(format!(
                "a sandbox may have at most {MOST_HOSTS} allowed hosts; a pattern such as *.example.com counts as one"
            ));
        }
        if self.protected.len() > MOST_VARIABLES {
            return Err(format!("a sandbox may have at most {MOST_VARIABLES} protected variables"));
        }
        self.protected.iter().try_for_each(|(name, hosts)| check_protected(name, hosts))
    }
}

/// Stops one past the limit, so that a huge list is refused quickly.
pub(super) fn add_new(list: &mut Vec<HostPattern>, hosts: Vec<HostPattern>) {
    for host in hosts {
        if list.len() <= MOST_HOSTS && !list.contains(&host) {
            list.push(host);
        }
    }
}

pub(super) fn check_protected(name: &str, hosts: &[HostPattern]) -> Result<(), String> {
    let is_wide =
        |it: &&HostPattern| it.host().starts_with('*') && it.host().split('.').count() < 3;
    if !is_variable_name(name) || name.len() > LONGEST_NAME {
        Err(format!(
            "a protected variable's name must be at most {LONGEST_NAME} letters, digits and underscores"
        ))
    } else if hosts.is_empty() {
        Err(format!("{name} names no hosts; write {name}=api.example.com"))
    } else if hosts.len() > MOST_HOSTS_OF_VARIABLE {
        Err(format!("{name} may have at most {MOST_HOSTS_OF_VARIABLE} hosts"))
    } else if let Some(wide) = hosts.iter().find(is_wide) {
        Err(format!(
            "{name}={wide} would let anyone be sent its value; name its hosts, as in {name}=api.example.com"
        ))
    } else {
        Ok(())
    }
}
