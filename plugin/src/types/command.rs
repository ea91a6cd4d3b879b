//! A command, and how it ended.

use bridge_wire::command::{Exit, TerminalSize};

/// See WIT's `command`.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
    pub timeout_ms: Option<u64>,
    pub terminal: Option<TerminalSize>,
    pub control_traffic: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Signalled(String),
    TimedOut,
    Detached,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with {code}"),
            Self::Signalled(signal) => write!(f, "was ended by {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Detached => f.write_str("was detached"),
        }
    }
}

impl From<Exit> for Status {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit { timed_out: true, .. } => Self::TimedOut,
            Exit { exit_code: Some(code), .. } => Self::Exited(code),
            Exit { signal, .. } => Self::Signalled(signal.unwrap_or_default()),
        }
    }
}
