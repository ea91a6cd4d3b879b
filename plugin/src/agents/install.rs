//! Getting a sandbox that has the agent in it.

use bridge_wire::capability;
use bridge_wire::protocol::is_runner;
use bridge_wire::spec::Preinstall;

use super::inventory;
use crate::call::Call;
use crate::config::Config;
use crate::error::Result;
use crate::known_agents::{Agent, Package, RUNNER_CODEX};
use crate::platform::Severity;
use crate::types::grant::Grant;
use crate::wit::LeaseRequest;
use crate::{capabilities, leases};

const OTHER_WAYS: &str = "correct agentVersions if you have set it, or put the agent in the image and turn installAgents off";

/// A bridge that can't install gives its image as it is, unless the config names a version.
pub async fn acquire_with(call: &Call<'_>, request: &LeaseRequest, adapter: &str) -> Result<Grant> {
    let begin = async |preinstall| leases::acquire(call, request, preinstall).await;
    let Some(agent) = Agent::of_adapter(adapter).filter(|_| call.config.install_agents.0) else {
        return begin(None).await;
    };
    let (packages, script) = match is_runner(adapter) {
        true => (vec![&RUNNER_CODEX], runner_script(&call.config, agent)),
        false => (agent.packages().collect(), adapter_script(&call.config, agent)),
    };
    let pin = |it: &Package| Some(format!(" ({} {})", it.program, pin_of(&call.config, it)?));
    let pins = String::from_iter(packages.into_iter().filter_map(pin));
    let is_pinned = !pins.is_empty();
    if is_pinned {
        capabilities::require(call, &[capability::AGENTS]).await?;
    }
    let name = format!("{}{pins}", agent.name);
    let failure = match begin(Some(Preinstall { name, script })).await {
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
    leases::give_back(call, &grant, failure).await
}

/// The script that installs an agent's CLI alone.
pub fn cli_script(config: &Config, agent: &Agent) -> String {
    format!("{}add_cli {}\n", include_str!("install.sh"), words(config, &agent.cli))
}

/// The same with its ACP adapter.
fn adapter_script(config: &Config, agent: &Agent) -> String {
    let acp = agent.acp.iter();
    let acp = acp.map(|it| format!("add_acp {} {}\n", words(config, &it.package), it.cli_variable));
    cli_script(config, agent) + &String::from_iter(acp)
}

fn runner_script(config: &Config, codex: &Agent) -> String {
    let version = pin_of(config, &RUNNER_CODEX).unwrap_or(RUNNER_CODEX.version);
    let Package { name, program, .. } = codex.cli;
    let functions = concat!(include_str!("install.sh"), include_str!("install_exactly.sh"));
    format!("{functions}add_exactly {program} {name} {version}\n")
}

/// A package as `install.sh` takes it.
fn words(config: &Config, package: &Package) -> String {
    let Package { name, version, program } = package;
    format!("{program} {name}@{}", pin_of(config, package).unwrap_or(version))
}

fn pin_of<'a>(config: &'a Config, package: &Package) -> Option<&'a str> {
    config.agent_versions.of(package.name)
}
