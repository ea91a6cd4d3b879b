//! The two ways in which a sandbox is not given.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use bridge_wire::error::{ErrorBody, ErrorCode};

/// What was asked for can't be given here, or is not allowed.
pub fn unsupported(reason: impl Into<String>, fix: impl Into<String>) -> ErrorBody {
    ErrorBody::new(ErrorCode::Unsupported, reason).with_hint(fix)
}

/// It should have started, and did not.
pub fn not_started(cause: impl Display) -> ErrorBody {
    ErrorBody::new(ErrorCode::InternalError, format!("the sandbox could not be started: {cause}"))
}

/// The same, with the fix if the cause is a full disk.
pub fn io_failure(error: io::Error) -> ErrorBody {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            not_started(error).with_hint("free some space on the disk of the bridge's state folder")
        }
        _ => not_started(error),
    }
}
