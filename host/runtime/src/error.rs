//! Why a call failed: the plugin's own errors, and the host's when the plugin breaks.

use crate::bindings::Problem;
use crate::bindings::imports::types;

pub type Result<T> = std::result::Result<T, Error>;

/// The cases of WIT's `error`, which documents them, and one of the host's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    InvalidConfig,
    InvalidRequest,
    Unauthorized,
    Unreachable,
    LeaseLost,
    Unsupported,
    AtCapacity,
    OutcomeUnknown,
    Other,
    /// The component could not be loaded, trapped, or overran its time or memory.
    Component,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    pub kind: ErrorKind,
    /// Stable, and finer than `kind`.
    pub code: String,
    /// The cause.
    pub message: String,
    /// The fix.
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, code: &str, message: impl Into<String>) -> Self {
        Self { kind, code: code.into(), message: message.into(), hint: None }
    }

    pub fn other(code: &str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, code, message)
    }

    /// A request that can't be right, with its fix.
    pub fn refusal(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, "invalid_request", message).with_hint(hint)
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// An error with `problem`'s words.
    pub fn of(kind: ErrorKind, Problem { code, message, hint }: Problem) -> Self {
        Self { kind, code, message, hint }
    }
}

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        match error {
            types::Error::InvalidConfig(problem) => Self::of(ErrorKind::InvalidConfig, problem),
            types::Error::InvalidRequest(problem) => Self::of(ErrorKind::InvalidRequest, problem),
            types::Error::Unauthorized(problem) => Self::of(ErrorKind::Unauthorized, problem),
            types::Error::Unreachable(problem) => Self::of(ErrorKind::Unreachable, problem),
            types::Error::LeaseLost(problem) => Self::of(ErrorKind::LeaseLost, problem),
            types::Error::Unsupported(problem) => Self::of(ErrorKind::Unsupported, problem),
            types::Error::AtCapacity(problem) => Self::of(ErrorKind::AtCapacity, problem),
            types::Error::OutcomeUnknown(problem) => Self::of(ErrorKind::OutcomeUnknown, problem),
            types::Error::Other(problem) => Self::of(ErrorKind::Other, problem),
        }
    }
}

/// The cause and the fix, on one line.
impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {}
