//! The set-up script, which a runner runs once however often it is asked.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::command::{Directory, Start};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::CommandId;
use bridge_wire::runner::{Setup, SetupProgress};
use tokio::time::timeout;

use super::alive::Owner;
use super::directory;
use super::runner::Runner;
use crate::command::{Command, Stderr};
use crate::login;
use crate::random::random;

const WAIT: Duration = Duration::from_secs(2);
const TAIL_BYTES: u64 = 4 << 10;
/// The interpreters that are given `-e` and `pipefail` when a `#!` line names them. Otherwise a
/// step could fail unnoticed, and the broken result be kept for every later lease.
const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];

pub async fn run(runner: &Arc<Runner>, setup: Setup) -> Result<SetupProgress, ErrorBody> {
    let file = runner.folder().join("setup-script");
    let command = match runner.script.get() {
        Some(command) => command,
        None => {
            let started =
                start(runner, setup, &file).inspect_err(|_| _ = fs::remove_file(&file))?;
            tokio::spawn(remove_after(started.clone(), file.clone()));
            runner.script.get_or_init(|| started)
        }
    };
    // No reply tells of the end while the file could still get into a snapshot.
    let ended = timeout(WAIT, remove_after(command.clone(), file)).await.is_ok();
    let output = &command.streams().output;
    let tail = output.read_from(output.end().saturating_sub(TAIL_BYTES));
    let tail = String::from_utf8_lossy(&tail);
    Ok(SetupProgress {
        exit: output.exit().filter(|_| ended).cloned(),
        tail: tail.trim_start_matches(char::REPLACEMENT_CHARACTER).into(),
    })
}

/// The script goes in a file, since any process can read arguments and its commands may read stdin.
fn start(runner: &Arc<Runner>, setup: Setup, file: &Path) -> Result<Arc<Command>, ErrorBody> {
    runner.check_unsealed()?;
    let cwd = directory::create(runner.root.as_deref(), Directory { path: setup.cwd })?;
    let script = setup.script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (line, script) = match script.trim_start().strip_prefix("#!") {
        Some(rest) => (rest.lines().next().unwrap_or_default(), script.trim_start()),
        None => ("", &*script),
    };
    write(file, script).map_err(|error| {
        let message = format!("the set-up script can't be written to the sandbox: {error}");
        ErrorBody::new(ErrorCode::InternalError, message)
    })?;
    let start = Start {
        argv: command_line(line, file.to_string_lossy().into()),
        cwd: Some(cwd.path),
        timeout_ms: setup.timeout_ms,
        // Nobody reads its output, and it must not block on that.
        detached: true,
        label: Some("set-up script".into()),
        ..Start::default()
    };
    runner.start(CommandId::from_random(random()), Owner::Lease, start, Stderr::WithStdout)
}

/// What runs the script in `file`, given what follows its `#!`.
fn command_line(line: &str, file: String) -> Vec<String> {
    let line = if line.trim().is_empty() { login::shell() } else { line };
    let mut words: Vec<_> = line.split_whitespace().map(String::from).collect();
    let is_shell = |word: &String| SHELLS.iter().any(|shell| Path::new(word).ends_with(shell));
    let Some(position) = words.iter().position(is_shell) else {
        words.push(file);
        return words;
    };
    // After either of these, an option would be taken for the script's name.
    words.pop_if(|last| matches!(last.as_str(), "-" | "--"));
    // Debian's `sh` may lack `pipefail`. Then bash stands in, with an `echo` that works as sh's does.
    let strictly = format!(
        r#"if "$@" -o pipefail -c : 2>/dev/null; then exec "$@" -e -o pipefail "$0"; fi
        "$@" -c : || exit
        if command -v bash >/dev/null; then shift {}; exec bash -O xpg_echo "$@" -e -o pipefail "$0"; fi
        exec "$@" -e "$0""#,
        position + 1
    );
    let mut argv = vec![login::shell().into(), "-c".into(), strictly, file];
    argv.extend(words);
    argv
}

fn write(file: &Path, script: &str) -> io::Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o700).open(file)?;
    file.write_all(script.as_bytes())
}

async fn remove_after(command: Arc<Command>, file: PathBuf) {
    command.exited().await;
    let _ = fs::remove_file(file);
}
