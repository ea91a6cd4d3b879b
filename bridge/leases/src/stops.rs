//! What to say of a sandbox that has stopped.

use bridge_wire::command::signal_name;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::StopCause;

/// Cloudflare tells its start errors apart only by their text.
const NO_CAPACITY: [&str; 3] =
    ["no container instance", "too many containers", "number of running container"];
const PERMANENT: [&str; 6] = [
    // All that workerd says, whatever went wrong.
    "container failed to start",
    "ran out of memory",
    "too many subprocesses",
    "no such image",
    "no application that matches",
    "no container application assigned",
];

/// What a lease's event says before the cause, when its sandbox has stopped unasked.
pub const SLEEPS_IN_PLACE: &str = "it sleeps with its files as they were: ";

/// A clause for a person; none if nothing is known.
pub fn describe(cause: &StopCause) -> Option<String> {
    Some(match cause {
        StopCause::Exited { code: 0 } => {
            "the runner exited (exit code: 0), as it does when it is told to stop".into()
        }
        StopCause::Exited { code: code @ 129..=192 } => {
            format!("the runner exited (exit code: {code}), as after {}", signal_name(code - 128))
        }
        StopCause::Exited { code } => format!("the runner exited (exit code: {code})"),
        StopCause::Signalled { signal } => format!("the runner was killed by {signal}"),
        StopCause::OutOfMemory => "the sandbox ran out of memory".into(),
        StopCause::Idle => "it was idle".into(),
        StopCause::Platform { message } | StopCause::DiskFull { message } => {
            format!("{message:.300}")
        }
        StopCause::Unknown => return None,
    })
}

/// The answer to an acquire whose sandbox stopped before its runner answered. Only a cause that
/// may pass gets a code that clients repeat, and only files that are gone get `lease_lost`.
pub fn start_failure(cause: &StopCause, was_restoring: bool) -> ErrorBody {
    let said = describe(cause).unwrap_or("no cause is known".into());
    let says = |phrases: &[&str]| phrases.iter().any(|it| said.to_lowercase().contains(it));
    if says(&NO_CAPACITY) {
        return ErrorBody::new(ErrorCode::NoCapacity, format!("no container instance is free: {said}"))
            .with_hint("this usually passes; if it does not, release leases or raise the account's container limits");
    }
    // The platform's only word that they are gone is `Snapshot "ID" was not found.`
    let is_missing = says(&["snapshot \""]) && says(&["\" was not found"]);
    if was_restoring && matches!(cause, StopCause::Platform { .. }) && is_missing {
        return ErrorBody::new(ErrorCode::LeaseLost, said);
    }
    if says(&["temporarily unavailable"]) {
        return ErrorBody::new(
            ErrorCode::Unavailable,
            format!("the sandbox can't be reached: {said}"),
        )
        .with_hint(
            "this can last for ten minutes, most often after a deploy, while other leases start",
        );
    }
    let may_pass = matches!(cause, StopCause::Platform { .. } | StopCause::Unknown);
    let code = match may_pass && !says(&PERMANENT) {
        true => ErrorCode::Unavailable,
        false => ErrorCode::InternalError,
    };
    ErrorBody::new(code, format!("the sandbox stopped as it started: {said}")).with_hint(
        "check that its image is deployed, is for linux/amd64, keeps the template's ENTRYPOINT and fits the instance type; the bridge's logs say more",
    )
}
