//! The keys of models that this process has, and where each may be sent.

use anyhow::Result;
use host_harness::{Environment, LeaseRequest, LeaseView, ModelKey, Recipe};

use crate::cli::acquiring;
use crate::cli::print::refusal;
use crate::cli::project::network::hosts_in;

pub struct Keys {
    /// The keys, and any addresses that take the place of their usual hosts.
    pub variables: Vec<(String, String)>,
    /// What the agent must reach.
    pub hosts: Vec<String>,
    protected: Vec<(String, Vec<String>)>,
}

impl Keys {
    pub fn of(recipe: &Recipe) -> Result<Self> {
        let value_of = |name: &str| std::env::var(name).ok().filter(|it| !it.trim().is_empty());
        let mut keys =
            Self { variables: Vec::new(), hosts: recipe.hosts.clone(), protected: Vec::new() };
        for ModelKey { variable, host, address_variable } in &recipe.keys {
            let address = value_of(address_variable);
            // A key is never put into a request that anyone on its way could read.
            if address.as_ref().is_some_and(|it| !it.starts_with("https://"))
                && value_of(variable).is_some()
            {
                return Err(refusal(
                    format!(
                        "{address_variable} is no https address, so {variable} can't be kept outside the sandbox"
                    ),
                    format!(
                        "give an https address; or unset {variable}, and pass it in the clear with `--env {variable}=…`"
                    ),
                ));
            }
            let hosts = Vec::from_iter(hosts_in(&[address.clone().unwrap_or(host.clone())])?);
            keys.hosts.extend(hosts.iter().cloned());
            keys.variables.extend(address.map(|address| (address_variable.clone(), address)));
            if let Some(value) = value_of(variable) {
                keys.variables.push((variable.clone(), value.trim().into()));
                keys.protected.push((variable.clone(), hosts));
            }
        }
        Ok(keys)
    }

    /// Gives a view whose lease swaps each key for a placeholder.
    pub async fn protect(&self, environment: &Environment, view: &LeaseView) -> Result<LeaseView> {
        let lacking = self.protected.iter().filter(|it| !view.spec.protected.contains(it));
        let mut request = LeaseRequest::by_hand(acquiring::RUN);
        request.spec.protected = lacking.cloned().collect();
        if request.spec.protected.is_empty() {
            return Ok(view.clone());
        }
        // The config may forbid those hosts, or name others.
        environment.assess(&request).await?;
        environment.protect_also(&view.lease, &request.spec.protected).await?;
        Ok(environment.show(&view.lease.id).await?)
    }
}
