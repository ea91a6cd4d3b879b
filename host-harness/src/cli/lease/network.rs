//! `lease network`: the hosts that a sandbox has asked for, and changing which it may reach.

use anyhow::Result;
use clap::Args;
use host_harness::{Asked, Environment, Traffic};
use serde_json::{Map, Value, json};

use crate::cli::print::{self, refusal};
use crate::cli::{completions, lookup, progress};

#[derive(Args)]
pub struct Network {
    /// A lease [default: the project's]
    #[arg(add = completions::leases())]
    pub id: Option<String>,
    /// Print the hosts that were asked for as a config's allowedHosts
    #[arg(long)]
    suggest: bool,
    /// Add a host, a pattern or a group to the lease's allow-list
    #[arg(long, value_name = "HOST")]
    allow: Vec<String>,
    /// Close an open network or empty the allow-list, before any --allow is added
    #[arg(long)]
    close: bool,
}

impl Network {
    pub async fn run(self, environment: &Environment, id: &str, as_json: bool) -> Result<()> {
        if self.allow.iter().any(|host| host.trim().is_empty()) {
            return Err(refusal("--allow names no host", "give a host, such as example.com"));
        }
        let lease = &lookup::lease(environment, id).await?;
        let asking = async {
            match self.close || !self.allow.is_empty() {
                true => environment.change_network(lease, &self.allow, self.close).await,
                false => environment.traffic(lease).await,
            }
        };
        let traffic = progress::during("asking the bridge", asking).await?;
        if self.suggest {
            suggest(&traffic)?;
        } else if as_json {
            return print::json(&json(&traffic));
        } else {
            describe(&traffic)?;
        }
        if traffic.unlisted > 0 {
            let count = traffic.unlisted;
            print::warning(format!("the list is full: {count} requests were for other hosts"));
        }
        Ok(())
    }
}

/// An allow-list, for a person.
pub fn in_words(hosts: &[String]) -> String {
    if hosts.is_empty() { "no host".into() } else { hosts.join(", ") }
}

fn suggest(traffic: &Traffic) -> Result<()> {
    if traffic.suggested.is_empty() {
        return Err(refusal(
            "the sandbox has asked for no host, and an empty allowedHosts would allow them all",
            "run its commands first, or close the network with `enableInternet: false`",
        ));
    }
    print::json(&json!({ "allowedHosts": traffic.suggested }))?;
    if traffic.asked.iter().any(|asked| asked.allowed == 0) {
        print::note("this includes hosts that were blocked, so read it before you use it");
    }
    Ok(())
}

fn describe(traffic: &Traffic) -> Result<()> {
    print::line(format!("allowed:   {}", print::harmless(&in_words(&traffic.allowed_hosts))))?;
    if traffic.allowed_hosts.iter().any(|host| host == "*") {
        print::line(
            "open:      to every public host; `--close --allow HOST` leaves only that one",
        )?;
    }
    for (name, hosts) in &traffic.protected {
        print::line(print::harmless(&format!("protected: {name}, for {}", in_words(hosts))))?;
    }
    if traffic.asked.is_empty() {
        return print::line("\nthe sandbox has asked for no host");
    }
    print::line("")?;
    let rows = traffic.asked.iter().map(|Asked { host, port, allowed, blocked }| {
        [host.clone(), port.to_string(), allowed.to_string(), blocked.to_string()]
    });
    print::table(["HOST", "PORT", "ALLOWED", "BLOCKED"], rows)
}

fn json(traffic: &Traffic) -> Value {
    let protected = traffic.protected.iter().map(|(name, hosts)| (name.clone(), json!(hosts)));
    let asked = traffic.asked.iter().map(|Asked { host, port, allowed, blocked }| {
        json!({ "host": host, "port": port, "allowed": allowed, "blocked": blocked })
    });
    json!({
        "allowedHosts": traffic.allowed_hosts,
        "protectedVariables": protected.collect::<Map<_, _>>(),
        "asked": asked.collect::<Value>(),
        "unlisted": traffic.unlisted,
    })
}
