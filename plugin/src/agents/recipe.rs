//! How a person runs an agent, from the table that the host's runs use.

use super::install;
use crate::config::Config;
use crate::error::{Error, Result, one_line};
use crate::known_agents::AGENTS;
use crate::wit::agents::{Key, Recipe};

/// See WIT's `recipe-of`.
pub fn of(config: &Config, program: &str) -> Result<Recipe> {
    let Some(agent) = AGENTS.iter().find(|agent| agent.cli.program == program) else {
        let known = Vec::from_iter(AGENTS.iter().map(|agent| agent.cli.program)).join(", ");
        let message = format!("there is no agent called {}", one_line(program));
        return Err(Error::invalid_request(message).with_hint(format!("name one of {known}")));
    };
    let own = &agent.for_a_person;
    let texts = |words: &[&str]| words.iter().map(|&word| word.into()).collect();
    let variables = agent.variables.iter().chain(own.variables);
    let mut keys = Vec::new();
    for maker in own.keys {
        keys.extend(maker.variables.iter().map(|&variable| Key {
            variable: variable.into(),
            host: maker.host.into(),
            address_variable: maker.address_variable.into(),
        }));
    }
    Ok(Recipe {
        title: agent.name.into(),
        install_script: config.install_agents.0.then(|| install::cli_script(config, agent)),
        welcome_script: own.welcome_script.into(),
        arguments: texts(own.arguments),
        variables: variables.map(|&(name, value)| (name.into(), value.into())).collect(),
        hosts: texts(own.hosts),
        keys,
        login_files: texts(own.login_files),
        login_folder_variable: own.login_folder_variable.map(Into::into),
    })
}
