//! The tools that read, write and list files. Every path is the sandbox's, and none this machine's.

use anyhow::{Result, anyhow};
use host_sandbox::Command;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Call, Effect, Tool};

const READ: &str = r#"if [ -d "$1" ]; then echo "$1 is a folder: use list_files" >&2; exit 1; fi
exec <"$1"; tail -n "+$2" | head -n "$3""#;
/// The content is whole in the sandbox before the file is touched, which keeps its mode and its links.
const WRITE: &str = r#"set -e; whole=$(mktemp); trap 'rm -f "$whole"' EXIT
cat >"$whole"; mkdir -p "$(dirname "$1")"; cat "$whole" >"$1""#;
const LIST: &str = r#"cd "$1" && find . -mindepth 1 -maxdepth "$2" \
\( \( -name .git -o -name node_modules \) -prune -o -name '*' \) -exec ls -dp {} + | cut -c 3-"#;

/// Reads a text file in the sandbox.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadFile {
    /// Absolute, or from the workspace.
    path: String,
    /// The first line to read, counted from 1.
    first_line: Option<u32>,
    /// How many lines to read; all if left out.
    lines: Option<u32>,
}

/// Writes a text file in the sandbox, in place of any that is there, and makes its folders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    /// Absolute, or from the workspace.
    path: String,
    content: String,
}

/// Lists a folder in the sandbox. It does not look inside `.git` or `node_modules`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListFiles {
    /// Absolute, or from the workspace; the workspace if left out.
    path: Option<String>,
    /// How many levels to list; 2 if left out.
    depth: Option<u8>,
}

/// Runs a script with a path as its first argument, and gives what it printed.
async fn script(
    call: &Call,
    script: &str,
    path: &str,
    numbers: &[u32],
    stdin: String,
) -> Result<String> {
    if path == "~" || path.starts_with("~/") {
        return Err(anyhow!(
            "No shell reads the path, so `~` is not the home. Give an absolute path."
        ));
    }
    // No program then takes the path for an option.
    let path = if path.starts_with('/') { path.into() } else { format!("./{path}") };
    let words = ["sh", "-c", script, "sh", &path].map(String::from);
    let command = Command::new(words.into_iter().chain(numbers.iter().map(u32::to_string)));
    let job = call.finish(command, stdin).await?;
    if !job.has_succeeded() {
        return Err(anyhow!("{}\nCheck the path with `list_files`.", job.news()?));
    }
    Ok(job.progress.borrow().output.summary(0, &job.id))
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const EFFECT: Effect = Effect::ReadOnly;

    async fn call(self, call: &Call) -> Result<String> {
        let range = [self.first_line.unwrap_or(1), self.lines.unwrap_or(i32::MAX as u32)];
        let text = script(call, READ, &self.path, &range, String::new()).await?;
        match text.contains('\0') {
            true => Err(anyhow!("{} is not text. Look at it with `run`, or `pull` it.", self.path)),
            false => Ok(text),
        }
    }
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let done = format!("wrote {} bytes to {}", self.content.len(), self.path);
        script(call, WRITE, &self.path, &[], self.content).await.map(|_| done)
    }
}

impl Tool for ListFiles {
    const NAME: &str = "list_files";
    const EFFECT: Effect = Effect::ReadOnly;

    async fn call(self, call: &Call) -> Result<String> {
        let path = self.path.unwrap_or_default();
        let depth = self.depth.unwrap_or(2).into();
        let listed = script(call, LIST, &path, &[depth], String::new()).await?;
        Ok(if listed.is_empty() { "the folder is empty".into() } else { listed })
    }
}
