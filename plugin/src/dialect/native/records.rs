//! A bridge's record of a lease, and the lease and the grant that it stands for.

use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{self as wire, Isolation};

use super::api::ask;
use super::holders::renew_in;
use super::route::Route;
use crate::call::Call;
use crate::error::Result;
use crate::link::{Failure, RetryLimit};
use crate::platform::Severity;
use crate::types::grant::Grant;
use crate::types::lease::{DialectState, Lease};

/// The bridge's record of the lease that `id` names now.
pub async fn look_up(call: &Call<'_>, id: &LeaseId) -> Result<wire::Lease> {
    ask(call, RetryLimit::FIRST_CONTACT, &Route::show(id))
        .await
        .map_err(|failure| failure.into_error(call))
}

/// A record as a lease with no holder.
pub fn lease_of(record: &wire::Lease) -> Lease {
    let egress = &record.spec.egress;
    Lease {
        id: record.id.clone(),
        remote_cwd: Some(record.remote_cwd.clone()),
        reusable: record.reusable,
        resumed: false,
        agent: None,
        bridge: DialectState::Native {
            generation: record.generation.clone(),
            holder: 0,
            by_hand: true,
            protected: egress.iter().flat_map(|egress| egress.protected.keys().cloned()).collect(),
            unisolated: record.bridge.isolation == Isolation::None,
        },
    }
}

/// The reply to an acquire or a resume, as a lease with the holder that it made.
pub fn grant(call: &Call, resumed: bool, record: &wire::Lease) -> Result<Grant> {
    let no_holder = || Failure::malformed("it names no holder").into_error(call);
    let holder = record.holder.ok_or_else(no_holder)?;
    if resumed {
        warn_of_saved_files(call, record);
    }
    Ok(Grant {
        lease: Lease { resumed, ..lease_of(record).held_by(holder) },
        expires_at: record.expires_at,
        renew_in_ms: renew_in(record),
    })
}

/// A run that takes a lease up must hear if its files, or its image, are older than it would expect.
fn warn_of_saved_files(call: &Call, record: &wire::Lease) {
    let wire::Lease { id, saved: Some(saved), .. } = record else { return };
    if let Some(saved_at) = saved.rolled_back_to {
        let minutes = record.now.saturating_sub(saved_at) / 60_000;
        let message = format!(
            "lease {id} lost its sandbox, and went back to the files that it saved {minutes} min ago"
        );
        call.log(Severity::Warning, &message);
    }
    if saved.has_older_image {
        let message =
            format!("lease {id} runs in an older image than the bridge's; a new lease would not");
        call.log(Severity::Warning, &message);
    }
}
