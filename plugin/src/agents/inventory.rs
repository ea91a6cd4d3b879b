//! Which agents will run in a config's sandboxes.

use bridge_wire::egress::{Outbound, Verdict, decide};

use crate::call::Call;
use crate::commands;
use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::known_agents::{AGENTS, Agent};
use crate::types::lease::Lease;
use crate::wit::Command;

/// What the host itself runs in a sandbox, for any agent.
const FOR_THE_HOST: [&str; 3] = ["node", "git", "tar"];
const LIST: &str = r#"for program; do command -v "$program" >/dev/null && echo "$program"; done"#;

/// Those of the agents' programs, and of the host's, that are on the sandbox's `PATH`.
pub async fn programs(call: &Call<'_>, lease: &Lease) -> Result<Vec<String>> {
    let of_agents = AGENTS.iter().flat_map(Agent::packages).map(|package| package.program);
    let words = ["sh", "-c", LIST, "sh", "npm"].into_iter().chain(FOR_THE_HOST).chain(of_agents);
    let argv = words.map(String::from).collect();
    let command = Command { argv, timeout_ms: Some(30_000), ..Command::default() };
    let (_, output) = commands::capture(call, lease, command).await?;
    Ok(output.lines().map(String::from).collect())
}

/// Sentences about a sandbox that has had neither an agent installed nor its set-up script run.
pub fn describe(config: &Config, lease: &Lease, programs: &[String]) -> String {
    let has = |program: &str| programs.iter().any(|it| it == program);
    let unless = match config.setup_script {
        Some(_) => ", unless the set-up script sees to that",
        None => "",
    };
    if let Some(program) = FOR_THE_HOST.iter().find(|program| !has(program)) {
        let fix = "Put it in the image, or under /usr on a local bridge's machine";
        return format!("No agent will run, since the sandbox has no {program}{unless}. {fix}.");
    }
    let obstacle = obstacle_to_installing(config, lease, programs);
    let outlook = |agent: &Agent| match obstacle {
        _ if !may_reach_model(config, agent) => {
            "Kept from their usual models by the network's settings".to_owned()
        }
        _ if agent.packages().all(|it| has(it.program)) => "Ready, from the image".into(),
        None => "Ready, and installed at their first run".into(),
        Some(_) if has(agent.cli.program) => "Ready on the engine cli alone".into(),
        Some(obstacle) => format!("Missing{unless}, as {obstacle}"),
    };
    let mut groups = Vec::<(String, String)>::new();
    for agent in &AGENTS {
        let outlook = outlook(agent);
        match groups.iter_mut().find(|(other, _)| *other == outlook) {
            Some((_, names)) => *names += &format!(", {}", agent.name),
            None => groups.push((outlook, agent.name.into())),
        }
    }
    Vec::from_iter(groups.iter().map(|(outlook, names)| format!("{outlook}: {names}."))).join(" ")
}

/// What [`describe`] would say against the agent of the host's Runner, as an error.
pub fn check_for_runner(config: &Config, lease: &Lease, programs: &[String]) -> Result<()> {
    let agent = Agent::on_runner();
    let lacks = |program: &&str| !programs.iter().any(|it| it == program);
    let obstacle = obstacle_to_installing(config, lease, programs);
    let cause = match (FOR_THE_HOST.into_iter().find(lacks), obstacle) {
        _ if !may_reach_model(config, agent) => {
            format!("the network's settings keep {} from its usual models", agent.name)
        }
        _ if config.setup_script.is_some() => return Ok(()),
        (Some(program), _) => format!("the sandbox has no {program}"),
        (None, Some(obstacle)) if lacks(&agent.cli.program) => {
            format!("{} is missing, as {obstacle}", agent.name)
        }
        _ => return Ok(()),
    };
    Err(Error::new(Kind::Unsupported, "unfit_for_runner", cause))
}

fn obstacle_to_installing(
    config: &Config,
    lease: &Lease,
    programs: &[String],
) -> Option<&'static str> {
    match () {
        () if !config.install_agents.0 => Some("installAgents is off"),
        () if !lease.is_native() => Some("this bridge is too old to install agents"),
        () if !programs.iter().any(|it| it == "npm") => Some("there is no npm to install with"),
        () => None,
    }
}

fn may_reach_model(config: &Config, agent: &Agent) -> bool {
    let Some((egress, host)) = config.egress().zip(agent.model_host) else {
        return config.enable_internet.0;
    };
    let request = Outbound { host: host.into(), port: 443, secure: true, headers: Vec::new() };
    matches!(decide(&egress, &[], &request), Verdict::Allowed { .. })
}
