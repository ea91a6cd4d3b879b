//! What a host's log is told about a lease's history.

use bridge_wire::history::Kept;
use bridge_wire::lease::Lease as Record;

use crate::call::Call;
use crate::error::one_line;
use crate::platform::Severity;
use crate::types::lease::Lease;

/// Says how to get the work of a sandbox that has gone.
pub fn name_kept_history(call: &Call, lease: &Lease, kept: &Kept) {
    let how = match lease.agent {
        Some(_) => in_the_project(call, &kept.command(&lease.id)),
        None => kept.how_to_get(&lease.id),
    };
    let run = lease.run_in_words(call.issue_id.as_deref());
    call.log(
        Severity::Warning,
        &format!("{run} lost its sandbox. Its history is kept for 14 days: {how}"),
    );
}

/// For a lease that lives on.
pub fn warn_of_history(call: &Call, lease: &Lease, record: &Record) {
    if let Some(cause) = &record.history.trouble {
        let message =
            format!("lease {} is not covered by its history: {}", lease.id, one_line(cause));
        call.log(Severity::Warning, &message);
    }
    let is_rolled_back = record.saved.is_some_and(|saved| saved.rolled_back_to.is_some());
    if let Some(kept) = record.history.kept.as_ref().filter(|_| is_rolled_back) {
        name_kept_history(call, lease, kept);
    }
}

/// How an operator runs a command of ours against this bridge.
pub fn in_the_project(call: &Call, command: &str) -> String {
    if let Some(folder) = &call.state_folder {
        let folder = folder.replace('\'', r"'\''");
        return format!(
            "in the project's folder, as the host's user, run `{command} --state-dir '{folder}'`"
        );
    }
    let url = &call.config.bridge_base_url;
    format!(
        "in the project's folder, with the token in BRIDGE_AUTH_TOKEN, run `{command} --bridge {url}`"
    )
}
