//! Why a transfer failed, and what to do about it.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A failure on either side. It prints as the message and, on a second line, the hint.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}\n  hint: {hint}")]
pub struct Error {
    pub(crate) origin: Origin,
    pub(crate) cause: Cause,
    message: Box<str>,
    hint: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Here,
    /// The other side has stopped: it reported this, or it speaks another version.
    Peer,
    /// On either side, a file that was built from parts is not the one that was sent.
    Mismatch,
    Stream,
}

/// The causes that some callers work around.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    /// A file's mode or owner forbade it.
    Denied,
    OtherVersion,
    Other,
}

impl Error {
    /// Whether a stream ended, failed or was damaged, rather than a side refusing the work.
    pub fn is_stream_failure(&self) -> bool {
        self.origin == Origin::Stream
    }

    /// The path and the cause.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The fix.
    pub fn hint(&self) -> &str {
        &self.hint
    }

    pub(crate) fn new(message: impl Display, hint: impl Display) -> Self {
        let message = printable(message);
        Self { origin: Origin::Here, cause: Cause::Other, message, hint: printable(hint) }
    }

    pub(crate) fn is_denied(&self) -> bool {
        self.cause == Cause::Denied
    }

    fn with_cause(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// Whether the other side or the way to it gave out, so that what has arrived is worth keeping.
    pub(crate) fn is_interruption(&self) -> bool {
        matches!(self.origin, Origin::Stream | Origin::Peer)
    }

    pub(crate) fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn stream(cause: impl Display) -> Self {
        Self::new(
            format_args!("the transfer's stream broke: {cause}"),
            "check that the sandbox is still running, then try again",
        )
        .with_origin(Origin::Stream)
    }

    pub(crate) fn stopped() -> Self {
        Self::new("the transfer was stopped", "run it again to send the rest")
    }

    pub(crate) fn mismatch(path: &Path) -> Self {
        Self::new(
            format_args!("{} changed while its new version was built from it", path.display()),
            "stop what writes to it, then try again",
        )
        .with_origin(Origin::Mismatch)
    }

    pub(crate) fn other_version(peer: &str, version: u8) -> Self {
        Self::new(
            format_args!("the {peer} speaks version {version} of the transfer format, which is from another release"),
            "save its files with `host-harness run --lease LEASE -- tar -c . > files.tar`, then use a new sandbox on a bridge of this release",
        )
        .with_origin(Origin::Peer)
        .with_cause(Cause::OtherVersion)
    }

    /// The other side sent something that no honest one does.
    pub(crate) fn protocol(what: impl Display) -> Self {
        Self::new(
            format_args!("refused the transfer: the other side sent {what}"),
            "the sandbox's runner is faulty or was tampered with; use a new sandbox",
        )
    }

    pub(crate) fn over_limit(limit: u64, unit: &str) -> Self {
        Self::new(
            format_args!("the transfer is over the limit of {limit} {unit}"),
            "exclude what you don't need, or move the tree in parts",
        )
    }

    pub(crate) fn file(action: &str, path: &Path, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let hint = match cause.kind() {
            ErrorKind::NotFound => "check the path",
            ErrorKind::PermissionDenied => "check its owner and mode, and those of its folder",
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that disk",
            ErrorKind::ReadOnlyFilesystem => "choose a target that can be written",
            ErrorKind::DirectoryNotEmpty => "something else wrote there meanwhile; try again",
            ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
                "a file and a folder have the same name; move one away, or choose another path"
            }
            _ => "check the path and its disk, then try again",
        };
        Self::new(format_args!("can't {action} {}: {cause}", path.display()), hint).with_cause(
            if cause.kind() == ErrorKind::PermissionDenied { Cause::Denied } else { Cause::Other },
        )
    }
}

/// File names and the sandbox's words end up on a terminal, which must not obey them.
fn printable(text: impl Display) -> Box<str> {
    let shown = |character: char| match character.is_control() {
        true => character.escape_default().to_string(),
        false => character.to_string(),
    };
    text.to_string().chars().map(shown).collect()
}
