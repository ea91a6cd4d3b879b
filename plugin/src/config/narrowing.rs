//! Laying a request over the config. It may narrow the config's bounds, and never widen them.

use bridge_wire::egress::{HostPattern, are_alike, first_beyond, parse_hosts};
use bridge_wire::lease::Isolation;
use bridge_wire::spec::Spec;
use bridge_wire::usage::dollars;
use serde_json::{Map, Value, json};

use super::dollars::Dollars;
use super::lists::AllowedHosts;
use super::rules;
use super::settings::Config;
use super::size::Size;
use super::values::{Flag, trim};
use crate::error::{Error, Kind, Result};
use crate::wit::{LeaseRequest, requests};

const ONLY_NARROWS: &str = "a request only narrows a config";

impl Config {
    /// A key stays as it is unless the request has a part that stands for it.
    pub fn narrow(&mut self, by: &LeaseRequest) -> Result<()> {
        self.when_idle = by.when_idle.or(self.when_idle);
        if let Some(ms) = by.sleep_after_ms {
            self.sleep_after = read("sleepAfter", format!("{ms}ms"))?;
            // It would have the time ignored.
            self.keep_alive = Flag(false);
        }
        if let Some(name) = &by.spec.snapshot {
            self.snapshot = Some(read("snapshot", name.as_str())?);
        }
        if let Some(script) = &by.spec.setup_script {
            self.setup_script = Some(read("setupScript", trim(script))?);
        }
        if let Some(nano_usd) = by.budget_nano_usd {
            self.narrow_budget(nano_usd)?;
        }
        if let Some(bytes) = by.spec.disk_bytes {
            self.narrow_disk(bytes)?;
        }
        if let Some(isolation) = by.spec.isolation {
            self.narrow_isolation(isolation.into())?;
        }
        if !by.spec.reach.is_empty() {
            self.narrow_reach(&by.spec.reach)?;
        } else if by.spec.network == Some(requests::Network::None) {
            self.reach_ports.0.clear();
        }
        // A protected variable's hosts join the allow-list, so the config's own list bounds them.
        let known = self.protected_variables.0.len();
        for (name, hosts) in &by.spec.protected {
            self.protect(name, hosts_in(hosts)?, known)?;
        }
        if let Some(hosts) = &by.spec.allowed_hosts {
            let list: AllowedHosts = read("allowedHosts", hosts.clone())?;
            if list.hosts.is_empty() {
                return Err(Error::invalid_request("the request's allow-list names no host")
                    .with_hint("name one, or ask for the network `none`"));
            }
            self.check_reachable(&list.hosts)?;
            self.allowed_hosts = list;
        }
        match rules::broken(self, &Map::new()).first() {
            Some((keys, rest)) => Err(invalid(keys[0], rest)),
            None => Ok(()),
        }
    }

    /// Gives the config this budget, whether or not that narrows it.
    pub fn set_budget(&mut self, nano_usd: Option<u64>) {
        self.max_cost_usd = nano_usd.map(|nano_usd| Dollars { nano_usd });
    }

    /// Stops asking for the config's own allow-list of a lease whose list is within it.
    pub fn accept_narrower(&mut self, hosts: &[HostPattern]) {
        if self.check_reachable(hosts).is_ok() {
            self.allowed_hosts = AllowedHosts::default();
        }
    }

    /// Stops asking for more disk than a lease has, and for ports that it does not reach.
    pub fn accept_smaller(&mut self, has: &Spec, request: &requests::Spec) {
        if let (Some(size), Some(has), None) =
            (&mut self.max_disk, has.disk_bytes, request.disk_bytes)
        {
            size.bytes = size.bytes.min(has);
        }
        if request.reach.is_empty() {
            self.reach_ports.0.retain(|port| has.reach.contains(port));
        }
    }

    fn narrow_disk(&mut self, bytes: u64) -> Result<()> {
        if let Some(most) = self.max_disk.filter(|most| bytes > most.bytes) {
            let message =
                format!("that disk limit is above the config's maxDisk, {}", String::from(most));
            return Err(Error::invalid_request(message)
                .with_hint(format!("{ONLY_NARROWS}: ask for less, or raise maxDisk")));
        }
        self.max_disk = Some(Size { bytes });
        Ok(())
    }

    fn narrow_isolation(&mut self, wanted: Isolation) -> Result<()> {
        if let Some(own) =
            self.named_isolation().filter(|it| ![wanted, Isolation::None].contains(it))
        {
            let message = format!("the config's isolation has commands {}", own.in_words());
            return Err(Error::invalid_request(message).with_hint(format!(
                "{ONLY_NARROWS}: leave the isolation out, or change that key"
            )));
        }
        self.isolation = Some(read("isolation", json!(wanted))?);
        Ok(())
    }

    fn narrow_reach(&mut self, ports: &[u16]) -> Result<()> {
        let is_open = self.allowed_hosts.hosts.is_empty() && self.reach_ports.0.is_empty();
        let is_allowed = |port: u16| {
            let listed =
                first_beyond(&[HostPattern::localhost(port)], &self.allowed_hosts.hosts).is_none();
            self.enable_internet.0 && (is_open || listed || self.reach_ports.0.contains(&port))
        };
        if let Some(port) = ports.iter().find(|port| !is_allowed(**port)) {
            let message = format!("the config does not let a sandbox reach port {port}");
            let fix = if self.enable_internet.0 {
                "add it to reachPorts"
            } else {
                "turn enableInternet on"
            };
            return Err(Error::invalid_request(message)
                .with_hint(format!("{ONLY_NARROWS}: leave that port out, or {fix}")));
        }
        self.reach_ports.0 = ports.to_vec();
        Ok(())
    }

    fn narrow_budget(&mut self, nano_usd: u64) -> Result<()> {
        if let Some(most) = self.budget_nano_usd().filter(|most| nano_usd > *most) {
            let message =
                format!("that budget is above the config's maxCostUsd, {}", dollars(most));
            return Err(Error::invalid_request(message)
                .with_hint(format!("{ONLY_NARROWS}: ask for less, or raise maxCostUsd")));
        }
        self.set_budget(Some(nano_usd));
        Ok(())
    }

    /// The first `known` of the protected variables are the config's own.
    fn protect(&mut self, name: &str, hosts: Vec<HostPattern>, known: usize) -> Result<()> {
        let own = self.protected_variables.0[..known].iter().filter(|it| it.0 == name);
        let own: Vec<_> = own.flat_map(|it| it.1.clone()).collect();
        match (own.is_empty(), hosts.is_empty()) {
            (true, true) => {
                let message = format!("{name} is given no hosts, and the config has none for it");
                Err(Error::invalid_request(message)
                    .with_hint(format!("write {name}=api.example.com")))
            }
            (true, false) => {
                self.check_reachable(&hosts)?;
                self.protected_variables.0.push((name.into(), hosts));
                Ok(())
            }
            (false, false) if !are_alike(&hosts, &own) => {
                let message = format!("the config's protectedVariables gives {name} other hosts");
                Err(Error::invalid_request(message)
                    .with_hint(format!("give {name} no hosts, or change protectedVariables")))
            }
            (false, _) => Ok(()),
        }
    }

    fn check_reachable(&self, wanted: &[HostPattern]) -> Result<()> {
        let most = self.egress().filter(|_| !self.allowed_hosts.hosts.is_empty());
        let most = most.map(|most| most.reaching(&self.reach_ports.0));
        match most.and_then(|most| first_beyond(wanted, &most.allowed_hosts)) {
            None => Ok(()),
            Some(host) => {
                let message = format!("the config's allowedHosts does not allow {host}");
                Err(Error::invalid_request(message).with_hint(format!(
                    "{ONLY_NARROWS}: leave that host out, or add it to allowedHosts"
                )))
            }
        }
    }
}

pub fn hosts_in(entries: &[String]) -> Result<Vec<HostPattern>> {
    parse_hosts(&entries.join("\n")).map_err(Error::invalid_request)
}

/// A value that is held to the rules of the key that it stands for.
fn read<T>(key: &str, value: impl Into<Value>) -> Result<T>
where
    T: TryFrom<Value, Error: std::fmt::Display>,
{
    T::try_from(value.into()).map_err(|rest| invalid(key, rest))
}

fn invalid(key: &str, rest: impl std::fmt::Display) -> Error {
    Error::new(Kind::InvalidConfig, "invalid_config", format!("{key} {rest}."))
}
