//! `mcp --print-config`: how to add this very command to the common clients.

use anyhow::{Context, Result};
use bridge_wire::command::is_variable_name;
use bridge_wire::egress::parse_protected;
use serde_json::json;

use super::config_file::TOKEN_VARIABLE;
use super::git::quoted;
use super::global::ISOLATION_VARIABLE;
use super::print;

/// The options whose values begin with a path, which must hold wherever a client starts the server.
const PATH_OPTIONS: [&str; 7] =
    ["--sync", "--config", "--state-dir", "--component", "--setup", "--env-file", "--mount"];

/// Besides those of proxies, the variables that say where leases are and how they are started.
const SETTINGS: [&str; 8] = [
    "HOST_HARNESS_STATE_DIR",
    ISOLATION_VARIABLE,
    "XDG_STATE_HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
];
/// No call waits over 50 s for a command, but a large pull or a fork can outlast Codex's minute.
const TOOL_TIMEOUT_SECONDS: u32 = 600;

pub fn print() -> Result<()> {
    let text = |word: std::ffi::OsString| {
        word.into_string().ok().context("a client's config can hold only UTF-8")
    };
    let program = text(std::env::current_exe()?.into())?;
    let mut args = Vec::<String>::new();
    for word in std::env::args_os().skip(1).filter(|word| word != "--print-config") {
        let mut word = text(word)?;
        if let Some((option, value)) =
            word.split_once('=').filter(|(it, _)| PATH_OPTIONS.contains(it))
        {
            args.push(option.into());
            word = value.into();
        }
        let is_path = args.last().is_some_and(|option| PATH_OPTIONS.contains(&option.as_str()));
        args.push(if is_path { text(std::path::absolute(word)?.into())? } else { word });
    }
    let words: Vec<_> =
        [&program].into_iter().chain(&args).map(|word| quoted(word.as_ref())).collect();
    let line = words.join(" ");
    let server = json!({ "command": program, "args": args });
    let servers = serde_json::to_string_pretty(&json!({ "mcpServers": { "sandbox": server } }))?;
    let for_code = json!({ "name": "sandbox", "command": program, "args": args }).to_string();
    let needed = needed_variables(&args);
    let for_codex = for_codex(&program, &args, &needed);
    print::line(format!(
        "# Claude Code\nclaude mcp add sandbox -- {line}\n\n\
         # Codex, in ~/.codex/config.toml\n{for_codex}\n\n\
         # VS Code\ncode --add-mcp {}\n\n\
         # Cursor, Claude Desktop, Gemini CLI and others, in their JSON settings\n{servers}",
        quoted(for_code.as_ref())
    ))?;
    if !needed.is_empty() {
        let names = needed.join(", ");
        print::note(format!("some clients pass on no variables; the server needs {names}"));
    }
    Ok(())
}

/// Codex passes on only a few variables of its own choice, and those that `env_vars` names. Its
/// `mcp add` can set neither that nor a timeout.
fn for_codex(program: &str, args: &[String], needed: &[String]) -> String {
    let settings = SETTINGS.into_iter().chain(bridge_local::proxy::variables());
    let settings = settings.filter(|name| std::env::var_os(name).is_some()).map(String::from);
    let variables = Vec::from_iter(needed.iter().cloned().chain(settings));
    // JSON's strings and arrays are TOML's too.
    format!(
        "[mcp_servers.sandbox]\ncommand = {}\nargs = {}\nenv_vars = {}\n\
         tool_timeout_sec = {TOOL_TIMEOUT_SECONDS}\n\
         # Codex asks before each change, and `codex exec` makes none, unless you add:\n\
         # default_tools_approval_mode = \"approve\"",
        json!(program),
        json!(args),
        json!(variables)
    )
}

/// The bridge's token, if there is a config, and the variable of each `--secret`.
fn needed_variables(args: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    let mut words = args.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let secret = if word == "--secret" { words.next() } else { word.strip_prefix("--secret=") };
        match secret {
            Some(name) if is_variable_name(name) => names.push(name.into()),
            Some(entry) => {
                names.extend(parse_protected(entry).into_iter().flatten().map(|(name, _)| name));
            }
            None if word == "--config" => names.push(TOKEN_VARIABLE.into()),
            None => {}
        }
    }
    names
}
