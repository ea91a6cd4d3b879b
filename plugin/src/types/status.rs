//! How a command ended.

use bridge_wire::command::Exit;

use crate::wit::Status;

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
