//! A sandbox's connections out, through its gateway, and its visitors' connections in.

use bridge_leases::Outcome;
use bridge_runner::lock;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;

use super::table::{Ending, Leases};
use crate::sandbox::Sandbox;
use crate::tasks::Tasks;

impl Leases {
    /// Tells a sandbox's gateway the rules that were last set.
    pub(super) async fn enforce(&self, sandbox: &Sandbox) -> Ending {
        let report = sandbox.orders.send(&self.store.folder).await.map_err(|error| {
            let message = format!("the sandbox's gateway can't be told its rules: {error}");
            ErrorBody::new(ErrorCode::Unavailable, message)
        })?;
        Ok(Outcome::Counted { asked: report.asked, unlisted: report.unlisted })
    }

    /// What a visitor's connections to this port must run as, so that they can be cut. Take it
    /// before asking whether they may come in, or a revocation in between would miss them.
    pub fn visitors(&self, id: &LeaseId, port: u16) -> Tasks {
        lock(&self.table).visitors.entry((id.clone(), port)).or_default().clone()
    }
}
