//! `mcp --print-config`: how to add this very command to the common clients.

use anyhow::{Context, Result};
use serde_json::json;

use super::git::quoted;
use super::print;

/// The options whose values begin with a path, which must hold wherever a client starts the server.
const PATH_OPTIONS: [&str; 7] =
    ["--sync", "--config", "--state-dir", "--component", "--setup", "--env-file", "--mount"];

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
    print::line(format!(
        "# Claude Code\nclaude mcp add sandbox -- {line}\n\n\
         # Codex\ncodex mcp add sandbox -- {line}\n\n\
         # VS Code\ncode --add-mcp {}\n\n\
         # Cursor, Claude Desktop, Gemini CLI and others, in their JSON settings\n{servers}",
        quoted(for_code.as_ref())
    ))?;
    if args.iter().any(|word| word.starts_with("--secret") || word == "--config") {
        let variables =
            "BRIDGE_AUTH_TOKEN if the config has no token, and the variable of each --secret";
        print::note(format!("some clients pass on no variables; the server needs {variables}"));
    }
    Ok(())
}
