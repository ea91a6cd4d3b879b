//! An agent's login. It is kept on this machine, for each project apart, and is lent to the sandbox.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use base64::prelude::*;
use bridge_wire::egress::PLACEHOLDER_MARK;
use host_harness::{Command, Recipe, Sandbox, Status};

use crate::cli::print::harmless;
use crate::cli::project::site::Site;

const STORE: &str = "/dev/shm/agent-logins";
const TIME_LIMIT_MS: u64 = 30_000;

/// The base64 of each file, by its path from the home folder.
type Logins = BTreeMap<String, String>;

/// The variable that has the agent write its login straight into memory, if it has one.
pub fn variable(recipe: &Recipe) -> Option<(String, String)> {
    let folder = Path::new(recipe.login_files.first()?).parent()?;
    Some((recipe.login_folder_variable.clone()?, format!("{STORE}/{}", folder.display())))
}

pub async fn restore(site: &Site, sandbox: &Sandbox, program: &str, recipe: &Recipe) -> Result<()> {
    let mut logins: Logins = site.load(&file_of(program))?;
    let line = |file| logins.remove(file).unwrap_or_default() + "\n";
    let lines = String::from_iter(recipe.login_files.iter().map(line));
    run(sandbox, "restore", recipe, lines.as_bytes()).await.map(drop)
}

pub async fn collect(site: &Site, sandbox: &Sandbox, program: &str, recipe: &Recipe) -> Result<()> {
    let printed = run(sandbox, "collect", recipe, b"").await?;
    if printed.is_empty() {
        return Ok(());
    }
    // A placeholder is of no use to a later start that is given no key.
    let is_a_login = |line: &str| {
        let bytes = BASE64_STANDARD.decode(line).unwrap_or_default();
        !bytes.is_empty() && !String::from_utf8_lossy(&bytes).contains(PLACEHOLDER_MARK)
    };
    let files = recipe.login_files.iter().zip(printed.lines()).filter(|(_, line)| is_a_login(line));
    let logins = Logins::from_iter(files.map(|(file, line)| (file.clone(), line.into())));
    site.save(&file_of(program), &logins)
}

fn file_of(program: &str) -> String {
    format!("login-{program}.v1.json")
}

async fn run(sandbox: &Sandbox, action: &str, recipe: &Recipe, stdin: &[u8]) -> Result<String> {
    let mut command = Command::shell(include_str!("logins.sh"));
    command.argv.extend(["host-harness-logins", action, STORE].map(String::from));
    command.argv.extend(recipe.login_files.iter().cloned());
    command.control_traffic = true;
    command.timeout_ms = Some(TIME_LIMIT_MS);
    let output = sandbox.environment().output(sandbox.lease(), &command, stdin).await?;
    ensure!(
        output.status == Status::Exited(0),
        "the sandbox could not {action} the agent's login: {:.500}",
        harmless(String::from_utf8_lossy(&output.stderr).trim())
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
