//! The ways in which a sandbox, or a copy of its files, is not given.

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
    with_fix(not_started(&error), &error)
}

pub fn not_saved(error: io::Error) -> ErrorBody {
    let message = format!("the sandbox's files could not be saved: {error}");
    with_fix(ErrorBody::new(ErrorCode::InternalError, message), &error)
}

fn with_fix(refusal: ErrorBody, cause: &io::Error) -> ErrorBody {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            refusal.with_hint("free some space on the disk of the bridge's state folder")
        }
        _ => refusal,
    }
}

/// Only for files that are gone for good.
pub fn lost(how: &str) -> ErrorBody {
    ErrorBody::new(ErrorCode::LeaseLost, format!("the saved files are gone: {how}"))
}
