//! Getting a sandbox that has the agent in it.

use bridge_wire::capability;
use bridge_wire::spec::Preinstall;

use super::inventory;
use crate::call::Call;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::known_agents::{Agent, Package};
use crate::platform::Severity;
use crate::types::grant::Grant;
use crate::wit::{Disposal, LeaseRequest};
use crate::{capabilities, leases};

const OTHER_WAYS: &str = "correct agentVersions if you have set it, or put the agent in the image and turn installAgents off";

/// A bridge that can't install gives its image as it is, unless the config names a version.
pub async fn acquire_with(
    call: &Call<'_>,
    request: &LeaseRequest,
    agent: Option<&Agent>,
) -> Result<Grant> {
    let begin = async |preinstall| leases::acquire(call, request, preinstall).await;
    let Some(agent) = agent.filter(|_| call.config.install_agents.0) else {
        return begin(None).await;
    };
    let is_pinned = agent.packages().any(|it| call.config.agent_versions.of(it.name).is_some());
    if is_pinned {
        capabilities::require(call, &[capability::AGENTS]).await?;
    }
    let failure = match begin(Some(preinstall(&call.config, agent))).await {
        Err(error) if error.code == "install_failed" => error.with_hint(OTHER_WAYS),
        result => return result,
    };
    if is_pinned {
        return Err(failure);
    }
    // The image or the set-up script may have all that this run needs, with no registry in reach.
    let grant = begin(None).await?;
    let found = inventory::programs(call, &grant.lease).await.unwrap_or_default();
    if found.iter().any(|program| program == agent.cli.program) {
        let message = format!("the run goes on with the sandbox's own {}", agent.cli.program);
        call.log(Severity::Warning, &format!("{message}, since {failure}"));
        return Ok(grant);
    }
    give_back(call, &grant, failure).await
}

/// Fails, and leaves no hold on a lease that nobody will get.
pub async fn give_back(call: &Call<'_>, grant: &Grant, error: Error) -> Result<Grant> {
    _ = leases::finish(call, &grant.lease, Disposal::Release).await;
    Err(error)
}

/// The script that installs an agent's CLI alone.
pub fn cli_script(config: &Config, agent: &Agent) -> String {
    format!("{}add_cli {}\n", include_str!("install.sh"), words(config, &agent.cli))
}

/// A package as `install.sh` takes it.
fn words(config: &Config, Package { name, version, program }: &Package) -> String {
    format!("{program} {name}@{}", config.agent_versions.of(name).unwrap_or(version))
}

fn preinstall(config: &Config, agent: &Agent) -> Preinstall {
    let pin = |package: &Package| config.agent_versions.of(package.name);
    let mut script = cli_script(config, agent);
    if let Some(acp) = &agent.acp {
        script += &format!("add_acp {} {}\n", words(config, &acp.package), acp.cli_variable);
    }
    let mut name = agent.name.to_owned();
    for package in agent.packages() {
        name.extend(pin(package).map(|version| format!(" ({} {version})", package.program)));
    }
    Preinstall { name, script }
}
