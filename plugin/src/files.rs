//! File transfers. One is a command like any other, so it survives a bad network as they do.

use crate::call::Call;
use crate::commands;
use crate::config::AbsolutePath;
use crate::error::{Error, Kind, Result, one_line};
use crate::types::lease::Lease;
use crate::wit::{Command, FollowUp, Status};

/// Refuses a transfer that could not be finished, before any file moves.
pub fn check(lease: &Lease, follow_ups: &[FollowUp]) -> Result<()> {
    if !lease.is_native() {
        return Err(Error::needs_our_bridge("native file transfer"));
    }
    match follow_ups
        .iter()
        .filter_map(|step| step.cwd.as_ref())
        .find(|cwd| AbsolutePath::parse(cwd).is_none())
    {
        Some(cwd) => Err(Error::invalid_request(format!(
            "a post-upload command's cwd {cwd:?} must be an absolute path without `..`"
        ))),
        None => Ok(()),
    }
}

/// Why a transfer's streams broke, given how the sandbox's end of it ended.
pub fn interrupted(seen: Error, status: &Status) -> Error {
    if *status == Status::TimedOut {
        return Error::new(Kind::Other, "transfer_timeout", "the transfer ran out of time")
            .with_hint("raise timeoutMs");
    }
    Error {
        message: format!("the sandbox's end of the transfer {status}: {}", seen.message),
        ..seen
    }
}

/// Runs each in turn, and stops at the first that fails.
pub async fn follow_up(call: &Call<'_>, lease: &Lease, follow_ups: Vec<FollowUp>) -> Result<()> {
    for (index, FollowUp { script, cwd, timeout_ms }) in follow_ups.into_iter().enumerate() {
        let command = Command {
            // Only one pipe for both streams keeps an error after the output that came before it.
            argv: vec!["sh".into(), "-c".into(), format!("exec 2>&1; {script}")],
            cwd,
            timeout_ms,
            ..Command::default()
        };
        let (status, output) = commands::capture(call, lease, command).await?;
        if status != Status::Exited(0) {
            let message =
                format!("post-upload command {} {status}: {}", index + 1, one_line(&output));
            return Err(Error::new(Kind::Other, "post_upload_failed", message));
        }
    }
    Ok(())
}
