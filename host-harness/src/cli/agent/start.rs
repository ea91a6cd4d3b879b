//! Installing an agent, and the command that starts it.

use anyhow::Result;
use bridge_wire::history::STARTING_SCRIPT;
use host_harness::{Command, Recipe, Status};

use super::logins;
use crate::cli::errand;
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::project::ready::Ready;

/// An agent may run its commands in a login shell, where Debian's profile sets a `PATH` that has none
/// of the toolchains.
const KEEP_PATH: &str = r#"export AGENT_PATH="$PATH"
grep -qs AGENT_PATH "$HOME/.profile" || printf '\n%s\n' 'PATH=${AGENT_PATH:-$PATH}' >>"$HOME/.profile""#;

/// Does nothing if the sandbox has the program, from an earlier install, its image or your toolchains.
pub async fn install(
    ready: &Ready,
    (program, recipe): (&str, &Recipe),
    interrupts: &mut Interrupts,
) -> Result<()> {
    let sandbox = &ready.sandbox;
    let mut looking = ready.place(Command::new(["sh", "-c", r#"command -v "$0""#, program]));
    looking.control_traffic = true;
    if sandbox.run(&looking).await?.status == Status::Exited(0) {
        return Ok(());
    }
    let title = &recipe.title;
    let Some(script) = &recipe.install_script else {
        let problem = format!("the sandbox has no {title}, and the config's installAgents is off");
        return Err(refusal(problem, "put it in the image, or turn that on"));
    };
    print::note(format!("installing {title} in the project's sandbox, once"));
    let mut command =
        ready.place(Command::new(["sh", "-ec", script, "host-harness-install", program]));
    // The project's own `.npmrc` must have no say in where the agent comes from.
    command.cwd = Some("/".into());
    match errand::run_aloud(sandbox, command, interrupts).await? {
        None => Ok(()),
        Some(failure) => Err(refusal(
            format!("the install of {title} {failure}"),
            "run the same command again; `host-harness lease network` lists any host that was blocked",
        )),
    }
}

pub fn argv(program: &str, recipe: &Recipe, arguments: &[String]) -> Vec<String> {
    let script = format!("{KEEP_PATH}\n{}\nexec \"$@\"", recipe.welcome_script);
    let opening = ["sh", "-c", &script, STARTING_SCRIPT, program].map(String::from);
    [&opening[..], &recipe.arguments, arguments].concat()
}

pub fn variables(recipe: &Recipe) -> impl Iterator<Item = (String, String)> {
    recipe.variables.iter().cloned().chain(logins::variable(recipe))
}
