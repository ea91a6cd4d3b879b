//! The settings that a 0.1 client sends with a probe, an acquire or a resume.

use bridge_runner::web::{self, Answer};
use bridge_wire::ids::Generation;
use bridge_wire::lease::{Acquire, Lease, Owner};
use serde::Deserialize;
use serde_json::json;

/// Every field of the 0.1 lease routes. Null or blank text counts as absent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub provider_lease_id: Option<String>,
    pub environment_id: Option<String>,
    pub run_id: Option<String>,
    pub reuse_lease: Option<bool>,
    issue_id: Option<String>,
    requested_cwd: Option<String>,
    keep_alive: Option<bool>,
    sleep_after: Option<String>,
    normalize_id: Option<bool>,
    session_strategy: Option<String>,
    session_id: Option<String>,
}

pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub fn required<'a>(field: &'a Option<String>, name: &str) -> Answer<&'a str> {
    given(field).ok_or_else(|| web::invalid(format!("{name} is required")))
}

impl Settings {
    pub fn normalize_id(&self) -> bool {
        self.normalize_id.unwrap_or(true)
    }

    pub fn session_strategy(&self) -> Answer<&str> {
        match given(&self.session_strategy).unwrap_or("named") {
            known @ ("named" | "default") => Ok(known),
            other => Err(web::invalid(format!(
                "sessionStrategy must be named or default, not {other:?}"
            ))),
        }
    }

    fn sleep_after(&self) -> &str {
        given(&self.sleep_after).unwrap_or("1h")
    }

    /// The acquire that these settings ask for.
    pub fn wish(&self) -> Answer<Acquire> {
        self.session_strategy()?;
        let (keep_alive, sleep_after) = (self.keep_alive.unwrap_or(false), self.sleep_after());
        // With `keepAlive` it has no effect, so a saved environment may hold anything there.
        let sleep_after_ms =
            duration_ms(sleep_after).or(keep_alive.then_some(3_600_000)).ok_or_else(|| {
                web::invalid(format!(
                    "sleepAfter must be a time such as 30s, 10m or 1h, not {sleep_after:?}"
                ))
            })?;
        let named = |field| given(field).map(String::from);
        Ok(Acquire {
            generation: Generation::from_random(web::random()),
            owner: Owner {
                client: Some("0.1".into()),
                environment_id: named(&self.environment_id),
                run_id: named(&self.run_id),
                issue_id: named(&self.issue_id),
                ..Owner::default()
            },
            cwd: given(&self.requested_cwd).unwrap_or("/workspace/evermore").into(),
            reusable: self.reuse_lease.unwrap_or(false),
            held: false,
            keep_alive,
            sleep_after_ms,
            expires_at: None,
            instance_type: None,
            internet: true,
            spec: Default::default(),
            name: None,
            spare_holders: false,
        })
    }

    /// The reply to an acquire or a resume.
    pub fn reply(&self, lease: &Lease, resumed: bool) -> Answer {
        Ok(web::json(&json!({
            "providerLeaseId": lease.id,
            "metadata": {
                "provider": "cloudflare",
                "remoteCwd": lease.remote_cwd,
                "sandboxId": lease.id,
                "sessionStrategy": self.session_strategy()?,
                "sessionId": given(&self.session_id).unwrap_or("evermore"),
                "keepAlive": lease.keep_alive,
                "sleepAfter": self.sleep_after(),
                "normalizeId": self.normalize_id(),
                "resumedLease": resumed,
            },
        })))
    }
}

/// A whole number of seconds, minutes, hours or days; a bare one is seconds.
fn duration_ms(text: &str) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units =
        [("ms", 1), ("", 1_000), ("s", 1_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let (_, unit_ms) = units.iter().find(|(name, _)| unit.trim().eq_ignore_ascii_case(name))?;
    number.parse::<u64>().ok()?.checked_mul(*unit_ms).filter(|ms| *ms > 0)
}
