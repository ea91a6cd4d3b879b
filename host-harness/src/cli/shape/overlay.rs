//! The options that are laid over the config's keys. They may narrow its bounds, and never widen them.

use anyhow::Result;
use bridge_wire::egress::{HostPattern, parse_hosts, parse_protected};
use bridge_wire::usage::{dollars, from_usd, to_usd};
use host_harness::Details;
use serde_json::{Map, Value, json};

use super::bounds::{are_alike, first_beyond};
use crate::cli::print::refusal;

pub const WHEN_IDLE: &str = "whenIdle";
pub const SNAPSHOT: &str = "snapshot";
pub const SETUP_SCRIPT: &str = "setupScript";
pub const MAX_COST: &str = "maxCostUsd";
const ALLOWED_HOSTS: &str = "allowedHosts";
const PROTECTED: &str = "protectedVariables";

/// Whatever is left empty stays as the config has it.
#[derive(Clone, Default)]
pub struct Overlay {
    pub sleeps: Option<bool>,
    pub sleep_after_ms: Option<u64>,
    pub snapshot: Option<String>,
    pub setup_script: Option<String>,
    pub allowed_hosts: Option<Vec<HostPattern>>,
    /// Each variable with its hosts; with none, those that it is protected for already.
    pub protected: Vec<(String, Vec<HostPattern>)>,
    pub budget_nano_usd: Option<u64>,
}

impl Overlay {
    /// `config`, which has been normalised, with the options in it.
    pub fn over(&self, config: &Value) -> Result<Value> {
        let mut keys = Map::new();
        let mut set =
            |key: &str, value: Option<Value>| keys.extend(value.map(|it| (key.into(), it)));
        set(WHEN_IDLE, self.sleeps.map(|sleeps| json!(if sleeps { "sleep" } else { "end" })));
        set("sleepAfter", self.sleep_after_ms.map(|ms| json!(format!("{ms}ms"))));
        // The config's `keepAlive` would have the time ignored.
        set("keepAlive", self.sleep_after_ms.map(|_| json!(false)));
        set(SNAPSHOT, self.snapshot.clone().map(Value::from));
        set(SETUP_SCRIPT, self.setup_script.clone().map(Value::from));
        set(MAX_COST, self.budget(config)?);
        set(ALLOWED_HOSTS, self.hosts(config)?);
        set(PROTECTED, self.variables(config)?);
        let mut laid = config.clone();
        keys.into_iter().for_each(|(key, value)| laid[key] = value);
        Ok(laid)
    }

    fn budget(&self, config: &Value) -> Result<Option<Value>> {
        let Some(wanted) = self.budget_nano_usd else { return Ok(None) };
        match budget_of(config).filter(|most| wanted > *most) {
            None => Ok(Some(json!(to_usd(wanted)))),
            Some(most) => Err(refusal(
                format!("--budget is above the config's {MAX_COST}, {}", dollars(most)),
                format!("an option only narrows a config: ask for less, or raise {MAX_COST}"),
            )),
        }
    }

    fn hosts(&self, config: &Value) -> Result<Option<Value>> {
        let Some(wanted) = &self.allowed_hosts else { return Ok(None) };
        check_reachable("--allow-host", wanted, config)?;
        Ok(Some(json!(wanted)))
    }

    fn variables(&self, config: &Value) -> Result<Option<Value>> {
        if self.protected.is_empty() {
            return Ok(None);
        }
        let mut all = protected_by(config)?;
        for (name, hosts) in &self.protected {
            match hosts_of(name, &protected_by(config)?) {
                known if known.is_empty() && hosts.is_empty() => Err(refusal(
                    format!("--secret {name} names no hosts, and the config has none for it"),
                    format!("write --secret {name}=api.example.com"),
                ))?,
                known if known.is_empty() => {
                    // A protected variable's hosts join the allow-list.
                    check_reachable("--secret", hosts, config)?;
                    all.push((name.clone(), hosts.clone()));
                }
                known if hosts.is_empty() || are_alike(hosts, &known) => {}
                _ => Err(refusal(
                    format!("the config's {PROTECTED} gives {name} other hosts"),
                    format!("write `--secret {name}`, or change {PROTECTED}"),
                ))?,
            }
        }
        let entries = all.iter().map(|(name, hosts)| {
            let hosts: Vec<_> = hosts.iter().map(HostPattern::to_string).collect();
            format!("{name}={}", hosts.join(","))
        });
        Ok(Some(entries.collect()))
    }
}

pub fn has_allow_list(config: &Value) -> bool {
    [ALLOWED_HOSTS, PROTECTED].iter().any(|key| !config[key][0].is_null())
}

/// The budget of a normalised config.
pub fn budget_of(config: &Value) -> Option<u64> {
    config[MAX_COST].as_f64().map(from_usd)
}

/// The smaller of a lease's budget and the config's, so that the config's never raises the lease's.
pub fn least_budget(config: &Value, lease: &Details) -> Option<u64> {
    lease.budget.map(|(budget, _)| budget).into_iter().chain(budget_of(config)).min()
}

/// `config` as it bears on a lease that exists, which options may have made within its bounds.
pub fn for_existing(config: &Value, lease: &Details) -> Result<Value> {
    let mut config = config.clone();
    let own = lease.allowed_hosts.as_ref().and_then(|hosts| parse_hosts(&hosts.join("\n")).ok());
    if own.zip(ceiling(&config)?).is_some_and(|(own, most)| first_beyond(&own, &most).is_none()) {
        config[ALLOWED_HOSTS] = Value::Null;
    }
    [WHEN_IDLE, SNAPSHOT, SETUP_SCRIPT, "reuseLease"]
        .into_iter()
        .for_each(|key| config[key] = Value::Null);
    Ok(config)
}

fn check_reachable(option: &str, wanted: &[HostPattern], config: &Value) -> Result<()> {
    let Some(most) = ceiling(config)? else { return Ok(()) };
    match first_beyond(wanted, &most) {
        None => Ok(()),
        Some(host) => Err(refusal(
            format!("{option} names {host}, which the config's {ALLOWED_HOSTS} does not allow"),
            format!(
                "an option only narrows a config: leave that host out, or add it to {ALLOWED_HOSTS}"
            ),
        )),
    }
}

/// Every host that the config allows; none if it has no list.
fn ceiling(config: &Value) -> Result<Option<Vec<HostPattern>>> {
    let mut most = parse_hosts(&entries(&config[ALLOWED_HOSTS])).map_err(anyhow::Error::msg)?;
    if most.is_empty() {
        return Ok(None);
    }
    most.extend(protected_by(config)?.into_iter().flat_map(|(_, hosts)| hosts));
    Ok(Some(most))
}

fn protected_by(config: &Value) -> Result<Vec<(String, Vec<HostPattern>)>> {
    parse_protected(&entries(&config[PROTECTED])).map_err(anyhow::Error::msg)
}

fn hosts_of(name: &str, variables: &[(String, Vec<HostPattern>)]) -> Vec<HostPattern> {
    variables.iter().filter(|it| it.0 == name).flat_map(|it| it.1.clone()).collect()
}

/// A list's entries, one to a line.
fn entries(list: &Value) -> String {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
