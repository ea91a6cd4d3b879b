//! What the options ask of a sandbox, and acquiring one that has it. Nothing here prints.

use std::time::Duration;

use host_harness::{Environment, Grant, LeaseRequest, Purpose, Spec};
use serde_json::Value;

use super::overlay::{Overlay, SETUP_SCRIPT, SNAPSHOT};
use crate::cli::config_file::Config;
use crate::cli::target::{Leases, SLOW_CALL};

/// How long a bridge lets a set-up script run.
const LONGEST_SETUP: Duration = Duration::from_secs(3600);

/// What a sandbox must have, whether it is new or leased already.
pub struct Wanted {
    pub spec: Spec,
    pub name: Option<String>,
    pub overlay: Overlay,
}

impl Wanted {
    /// `config` is the environment's, with the overlay in it.
    pub async fn acquire(
        &self,
        environment: &Environment,
        config: &Value,
        request: &LeaseRequest,
        purpose: Purpose,
    ) -> host_harness::Result<Grant> {
        let environment = match [SETUP_SCRIPT, SNAPSHOT].map(|key| config[key].is_string()) {
            [true, _] => &environment.clone().limited_to(LONGEST_SETUP + SLOW_CALL),
            [_, true] => &environment.clone().limited_to(SLOW_CALL),
            _ => environment,
        };
        environment.acquire_with(request, purpose, &self.spec, self.name.as_deref()).await
    }

    /// Whether a new sandbox would have files before any is sent to it.
    pub fn starts_with_files(&self, config: &Config) -> bool {
        self.overlay.snapshot.is_some()
            || self.overlay.setup_script.is_some()
            || config.sets_any(&[SNAPSHOT, SETUP_SCRIPT])
    }

    /// The local bridge that a new sandbox needs, if it ends with this process. A private bridge
    /// has no snapshots, keeps no result of a set-up script, and has a new address each time.
    pub fn bridge_for_one_run(&self, config: &Config) -> Leases {
        match self.starts_with_files(config) || config.sets_any(&["previewPorts"]) {
            true => Leases::Lasting,
            false => Leases::OneOff,
        }
    }
}
