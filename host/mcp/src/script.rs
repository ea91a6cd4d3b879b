//! The scripts by which the file tools reach a sandbox's files, byte for byte.

use anyhow::Result;
use host_sandbox::words::refusal;
use host_sandbox::{Command, Console, Control, Event, Peer, Sandbox, Status, Stream};

/// Its arguments are the first line and the most bytes.
const READ: &str = r#"if [ -d "$1" ]; then echo "$1 is a folder" >&2; exit 1; fi
if [ ! -e "$1" ]; then echo "there is no file $1" >&2; exit 1; fi
if [ ! -f "$1" ]; then echo "$1 is not a plain file" >&2; exit 1; fi
exec <"$1"; tail -n "+$2" | head -c "$3""#;
const LIST: &str = r#"cd "$1" && find . -mindepth 1 -maxdepth "$2" \
\( \( -name .git -o -name node_modules \) -prune -o -name '*' \) -exec ls -dp {} + | cut -c 3-"#;

const CHECK_PATH: &str = "check the path with `list_files`";
/// More than any script is asked for. The programs that it calls are the sandbox's, and may not stop.
const MOST_OUTPUT: usize = 16 << 20;
const MOST_COMPLAINT: usize = 2000;

/// Up to `most` bytes from the line `first` on, and one more if the file has more.
pub async fn read(sandbox: &Sandbox, path: &str, first: u64, most: usize) -> Result<Vec<u8>> {
    run(sandbox, command(READ, path, &[first, most as u64 + 1])?, Vec::new(), CHECK_PATH).await
}

pub async fn write(sandbox: &Sandbox, path: &str, content: Vec<u8>) -> Result<()> {
    let command = command(include_str!("write.sh"), path, &[content.len() as u64])?;
    let hint = "check the path and its mode, or make room if the disk is full, and try again";
    run(sandbox, command, content, hint).await.map(drop)
}

pub async fn list(sandbox: &Sandbox, path: &str, depth: u8) -> Result<Vec<u8>> {
    run(sandbox, command(LIST, path, &[depth.into()])?, Vec::new(), CHECK_PATH).await
}

fn command(script: &str, path: &str, numbers: &[u64]) -> Result<Command> {
    if path == "~" || path.starts_with("~/") {
        let problem = "no shell reads the path, so `~` is not the home";
        return Err(refusal(problem, "give an absolute path"));
    }
    // No program then takes the path for an option.
    let path = if path.starts_with('/') { path.into() } else { format!("./{path}") };
    let words = ["sh", "-c", script, "host-harness-file", &path].map(String::from);
    Ok(Command::new(words.into_iter().chain(numbers.iter().map(u64::to_string))))
}

async fn run(sandbox: &Sandbox, command: Command, stdin: Vec<u8>, hint: &str) -> Result<Vec<u8>> {
    let (console, Peer { mut events, controls }) = Console::with_input(stdin);
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let collect = async {
        while let Some(event) = events.recv().await {
            let Event::Output(stream, bytes) = event else { continue };
            match stream {
                Stream::Stdout if stdout.len() > MOST_OUTPUT => _ = controls.send(Control::Cancel),
                Stream::Stdout => stdout.extend_from_slice(&bytes),
                Stream::Stderr => stderr.extend(bytes.iter().take(MOST_COMPLAINT - stderr.len())),
            }
        }
    };
    let executing = sandbox.environment().execute(sandbox.lease(), &command, console);
    let (status, ()) = tokio::join!(executing, collect);
    match status? {
        _ if stdout.len() > MOST_OUTPUT => {
            Err(refusal(format!("the result is over {} MiB", MOST_OUTPUT >> 20), "ask for less"))
        }
        Status::Exited(0) => Ok(stdout),
        _ if stderr.is_empty() => {
            Err(refusal("it was stopped before it had finished", "try again"))
        }
        _ => Err(refusal(String::from_utf8_lossy(&stderr).trim_end(), hint)),
    }
}
