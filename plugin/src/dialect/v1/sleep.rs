//! Keeping to the config's `keepAlive` and `sleepAfter`. Every `/exec` resets them to off and ten
//! minutes, and only an acquire or a resume sets them, so each call ends with a resume.

use bridge_wire::error::ErrorCode;
use serde_json::json;

use super::api::{self, V1};
use crate::call::Call;
use crate::dialect::wrapper::{Sandbox, TIDY_UP};
use crate::error::{Kind, Result};
use crate::link::{self, RetryLimit};
use crate::platform::Severity;
use crate::types::lease::Lease;

/// The `sleepAfter` that an `/exec` leaves.
const RESET_MS: u64 = 600_000;
/// The longest that a container may bill for if a resume crosses a destroy and so revives it.
const MOST_WASTE_MS: u64 = 3_600_000;
/// The wrapper's folder, in which it keeps the file by which a resume knows a sandbox.
const MARKED_FOLDER: &str = "/var/tmp/.evermore-sandbox";
/// A resume that names this sets the two, runs one command in place of three, and says "lost".
const NO_FOLDER: &str = "/dev/null";

impl V1 {
    /// Passes on the `result` of a call that has sent an `/exec`, once the settings are back.
    pub(super) async fn restoring_sleep<T>(
        &self,
        call: &Call<'_>,
        lease: &Lease,
        result: Result<T>,
    ) -> Result<T> {
        if !result.as_ref().is_err_and(|it| matches!(it.kind, Kind::LeaseLost | Kind::Unsupported))
        {
            self.restore_sleep(call, lease).await;
        }
        result
    }

    pub(super) async fn restore_sleep(&self, call: &Call<'_>, lease: &Lease) {
        let keep_alive = call.config.keep_alive.0;
        let sleep_ms = call.config.sleep_after.millis();
        if !keep_alive && sleep_ms == RESET_MS {
            return;
        }
        let call = &call.within(TIDY_UP);
        let must_know = keep_alive || sleep_ms > MOST_WASTE_MS;
        let folder = if must_know { MARKED_FOLDER } else { NO_FOLDER };
        let mut body = api::settings(call, folder, json!({ "providerLeaseId": lease.id }));
        body["sessionStrategy"] = "named".into();
        body["sessionId"] = format!("{}-bridge", call.config.session_id.0).into();
        let attempt = async || self.post(call, "/leases/resume", &body).await.map(drop);
        let resume = async || link::persist(call, RetryLimit::OLDER_BRIDGE, attempt).await;
        let restored = match resume().await {
            Err(failure) if failure.is(ErrorCode::LeaseLost) && !must_know => Ok(()),
            // The wrapper destroys a container that was revived, and marks one that is the lease's.
            Err(failure) if failure.is(ErrorCode::LeaseLost) => {
                match Sandbox::of(call, self, lease).prepare(None).await {
                    Err(error) if error.kind == Kind::LeaseLost => Ok(()),
                    Err(error) => Err(error),
                    Ok(_) => resume().await.map_err(|failure| failure.into_error(call)),
                }
            }
            other => other.map_err(|failure| failure.into_error(call)),
        };
        if let Err(error) = restored {
            let message = format!("sandbox {} may sleep after 10 idle minutes: {error}", lease.id);
            call.log(Severity::Warning, &message);
        }
    }
}
