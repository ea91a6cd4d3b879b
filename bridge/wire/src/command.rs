//! Messages about commands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::CommandId;

/// The most stdin that rides in a [`Start`], and the room that a client may assume after it.
pub const INLINE_STDIN_BYTES: usize = 256 << 10;
/// The most input or output that a runner holds for a command whose link is long and fast.
pub const WIDE_BUFFER_BYTES: usize = 32 << 20;
/// The longest that a command may run.
pub const MAX_TIMEOUT_MS: u64 = 86_400_000;
/// The usual and the longest silence before a heartbeat.
pub const HEARTBEAT_MS: u64 = 5_000;
/// The shortest that a client may ask for.
pub const MIN_HEARTBEAT_MS: u64 = 20;

/// The body of `PUT /commands/CMD`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    /// The program, looked up on the command's own `PATH`, and its arguments. Empty with a `tool`.
    #[serde(default)]
    pub argv: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Tool>,
    /// Absolute; the sandbox's home if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Laid over the login environment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The first bytes of stdin, as base64.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "base64_text")]
    pub stdin: Vec<u8>,
    /// Whether more stdin follows.
    #[serde(default)]
    pub stdin_open: bool,
    /// 1 to [`MAX_TIMEOUT_MS`].
    pub timeout_ms: u64,
    #[serde(default)]
    pub detached: bool,
    /// Runs it on a terminal of this size, all of whose output is stdout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<TerminalSize>,
    /// The session's name, shown beside the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The host's own traffic, which makes no step of the history and waits for none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_control: bool,
}

impl Start {
    /// The path that this command names, if its program is [`CONNECT_SOCKET`].
    pub fn socket(&self) -> Option<&str> {
        match &self.argv[..] {
            [program, path] if program == CONNECT_SOCKET && self.tool.is_none() => Some(path),
            _ => None,
        }
    }

    /// Whether it is a connection to a port or a socket, which has no process.
    pub fn is_connection(&self) -> bool {
        matches!(self.tool, Some(Tool::Connect { .. })) || self.socket().is_some()
    }

    /// A service has no deadline, and does not keep its sandbox awake.
    pub fn is_service(&self) -> bool {
        self.detached && self.is_control
    }

    /// Says what, if anything, makes this command impossible to run.
    pub fn check(&self) -> Result<(), String> {
        if self.tool.is_none() && self.argv.first().is_none_or(String::is_empty) {
            return Err("the command is empty: name a program to run".into());
        }
        if let Some(index) = self.argv.iter().position(|arg| arg.contains('\0')) {
            return Err(format!(
                "argument {index} contains a NUL byte, which no program can be given; pass it on stdin"
            ));
        }
        check_variables(&self.env)?;
        if let Some(cwd) =
            self.cwd.as_ref().filter(|cwd| !cwd.starts_with('/') || cwd.contains('\0'))
        {
            return Err(format!("the working directory {cwd:?} must be an absolute path"));
        }
        if !(1..=MAX_TIMEOUT_MS).contains(&self.timeout_ms) {
            return Err(format!(
                "the timeout must be from 1 to {MAX_TIMEOUT_MS} ms (24 hours), not {}",
                self.timeout_ms
            ));
        }
        Ok(())
    }
}

/// Says what, if anything, keeps a program from being given these variables. It quotes no value.
pub fn check_variables(env: &BTreeMap<String, String>) -> Result<(), String> {
    for (name, value) in env {
        if !is_variable_name(name) {
            return Err(format!(
                "{name:?} is not a variable name: use letters, digits and `_`, and no digit first"
            ));
        }
        if value.contains('\0') {
            return Err(format!(
                "the value of {name} contains a NUL byte, which no variable can hold"
            ));
        }
    }
    Ok(())
}

/// Whether a shell could name this variable.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A program that is built into the runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Tool {
    /// The sandbox's end of a file transfer.
    Transfer,
    /// Joins stdin and stdout to a TCP port on the sandbox's loopback, each with its own end. It
    /// exits with 0 once both have ended, with [`NOT_LISTENING`] if no connection could be made, and
    /// with 1 if the connection was reset.
    Connect { port: u16 },
    /// An SFTP server on stdin and stdout.
    Sftp,
    /// The sandbox's end of putting the workspace back to this step, or with none to empty.
    Restore { step: Option<u64> },
}

/// A program that is built into the runner, as `cd` is into a shell. It does what [`Tool::Connect`]
/// does, for the Unix socket that is its one argument. An earlier runner finds no such program.
pub const CONNECT_SOCKET: &str = "evermore-connect-socket";

/// The exit code of [`Tool::Connect`] when nothing in the sandbox listens on its port.
pub const NOT_LISTENING: i32 = 111;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// How a command ended. Exactly one of `exit_code` and `signal` is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: Option<i32>,
    /// Such as `SIGKILL`.
    pub signal: Option<String>,
    /// Whether the runner ended it at its deadline.
    pub timed_out: bool,
    /// The offset after its last byte of output.
    pub output_bytes: u64,
    pub duration_ms: u64,
}

impl Exit {
    pub fn is_well_formed(&self) -> bool {
        self.exit_code.is_some() != self.signal.is_some()
    }
}

/// The reply to `GET /commands/CMD`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandStatus {
    pub id: CommandId,
    /// The program alone: arguments may hold secrets.
    pub program: String,
    pub label: Option<String>,
    pub detached: bool,
    /// See [`Start::is_service`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_service: bool,
    /// The time since its start.
    pub age_ms: u64,
    /// The offset after the last byte that it has written so far. The runner of a sandbox
    /// that the first release started does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_bytes: Option<u64>,
    pub exit: Option<Exit>,
}

impl CommandStatus {
    /// Whether it keeps its sandbox awake.
    pub fn is_at_work(&self) -> bool {
        self.exit.is_none() && !self.is_service
    }
}

/// The reply to `PUT /commands/CMD/stdin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StdinState {
    /// The offset of the next byte to send.
    pub received: u64,
    /// How many more bytes the runner will take now.
    pub room: u64,
    /// Whether stdin has been ended, or nothing reads it any more.
    pub closed: bool,
}

/// The body of `POST /commands/CMD/ack`: output before `offset` will not be asked for again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    pub offset: u64,
}

/// The body of `POST /commands/CMD/control`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlRequest {
    /// The same for every repeat of one request.
    pub key: String,
    #[serde(flatten)]
    pub control: Control,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Control {
    Cancel,
    /// `signal` is a name such as `SIGINT`.
    Signal {
        signal: String,
    },
    Resize(TerminalSize),
    Detach,
}

/// The body of `POST /directories`, and its reply. A sandbox that is only a private folder
/// moves a path from outside that folder into it, and replies with the result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    pub path: String,
}

impl Directory {
    /// Says what, if anything, is wrong with the path of a directory to create.
    pub fn check(path: &str) -> Result<(), String> {
        let climbs = path.split('/').any(|part| part == "..");
        if path.starts_with('/') && !climbs && !path.contains('\0') && path.len() < 4096 {
            return Ok(());
        }
        let shown = format!("{path:.200}");
        Err(format!(
            "the directory {shown:?} must be an absolute path under 4096 bytes, with no `..`"
        ))
    }
}

/// Linux's standard signals: a signal's number is its index plus one.
const SIGNALS: [&str; 31] = [
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGUSR1",
    "SIGSEGV",
    "SIGUSR2",
    "SIGPIPE",
    "SIGALRM",
    "SIGTERM",
    "SIGSTKFLT",
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGVTALRM",
    "SIGPROF",
    "SIGWINCH",
    "SIGIO",
    "SIGPWR",
    "SIGSYS",
];

/// The name of a Linux signal; a real-time one is named by its number, as `SIG34`.
pub fn signal_name(number: i32) -> String {
    let known = usize::try_from(number).ok().and_then(|n| SIGNALS.get(n.checked_sub(1)?));
    known.map_or_else(|| format!("SIG{number}"), |name| (*name).to_owned())
}

/// The inverse of [`signal_name`].
pub fn signal_number(name: &str) -> Option<i32> {
    (1..=64).find(|&number| signal_name(number) == name)
}

mod base64_text {
    use base64::prelude::*;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map_err(D::Error::custom)
    }
}
