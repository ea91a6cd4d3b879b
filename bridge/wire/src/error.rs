//! The typed errors that a bridge or a runner answers with.

use serde::{Deserialize, Serialize};

/// What went wrong, for a program to act on. `docs/internals/protocol.md` gives each one's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum ErrorCode {
    InvalidRequest,
    InvalidCwd,
    ProtocolMismatch,
    Unauthorized,
    NotFound,
    UnknownCommand,
    LeaseBusy,
    LeaseLimit,
    NameTaken,
    OverBudget,
    UnknownSnapshot,
    StaleSnapshot,
    SetupFailed,
    SettingUp,
    InstallFailed,
    Installing,
    LeaseLost,
    CommandExpired,
    TooLarge,
    Unsupported,
    TooManyCommands,
    Starting,
    NoCapacity,
    Unavailable,
    /// Also stands for a code that a later bridge has added.
    #[serde(other)]
    InternalError,
}

impl ErrorCode {
    /// The HTTP status that goes with the code.
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidRequest | Self::InvalidCwd | Self::ProtocolMismatch => 400,
            Self::Unauthorized => 401,
            Self::OverBudget => 402,
            Self::NotFound | Self::UnknownCommand | Self::UnknownSnapshot => 404,
            Self::LeaseBusy | Self::LeaseLimit | Self::NameTaken => 409,
            Self::LeaseLost | Self::CommandExpired | Self::StaleSnapshot => 410,
            Self::TooLarge => 413,
            Self::Unsupported | Self::SetupFailed | Self::InstallFailed => 422,
            Self::TooManyCommands => 429,
            Self::InternalError => 500,
            Self::Starting
            | Self::SettingUp
            | Self::Installing
            | Self::NoCapacity
            | Self::Unavailable => 503,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(self) -> bool {
        matches!(self.status(), 429 | 503)
    }
}

/// The body of every error reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct ErrorBody {
    pub error: ErrorCode,
    /// The cause, for a person.
    pub message: String,
    /// The fix, for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The request is known to have started no command, whatever doubt its code would leave.
    #[serde(default, rename = "nothingRan", skip_serializing_if = "std::ops::Not::not")]
    pub nothing_ran: bool,
    /// A new lease failed to start in a way that may stick to its id, and has ended. Another id may
    /// start at once.
    #[serde(default, rename = "tryAnotherId", skip_serializing_if = "std::ops::Not::not")]
    pub try_another_id: bool,
}

impl ErrorBody {
    pub fn new(error: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            error,
            message: message.into(),
            hint: None,
            nothing_ran: false,
            try_another_id: false,
        }
    }

    /// An `invalid_request`, cut short because it may quote the request.
    pub fn invalid(problem: impl std::fmt::Display) -> Self {
        Self::new(ErrorCode::InvalidRequest, format!("{:.500}", problem.to_string()))
    }

    /// The error as the 0.1 routes give it: they have few codes, and no hints.
    pub fn for_0_1(self) -> Self {
        use ErrorCode::*;
        let code = match self.error {
            InvalidCwd => InvalidRequest,
            known @ (InvalidRequest | Unauthorized | NotFound | TooLarge | LeaseLost) => known,
            _ => InternalError,
        };
        match self.hint {
            Some(hint) => Self::new(code, format!("{}; {hint}", self.message)),
            None => Self::new(code, self.message),
        }
    }

    pub fn before_any_start(self) -> Self {
        Self { nothing_ran: true, ..self }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}
