//! A sandbox's connections out, through its proxy, and its visitors' connections in.

use std::sync::{Arc, Weak};

use bridge_leases::{Action, Reply, Request};
use bridge_runner::lock;
use bridge_wire::egress::Verdict;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};

use super::table::Leases;
use crate::egress;
use crate::tasks::Tasks;

impl Leases {
    /// Serves the proxy of a sandbox that was started or found, if it has an allow-list.
    pub(super) fn serve_egress(
        self: &Arc<Self>,
        id: &LeaseId,
        generation: &Generation,
    ) -> Result<(), ErrorBody> {
        let mut table = lock(&self.table);
        let Some(entry) = table.entries.get_mut(id).filter(|it| it.egress.is_none()) else {
            return Ok(());
        };
        let Some(folder) = entry.sandbox.as_ref().and_then(|it| it.egress_folder()) else {
            return Ok(());
        };
        // Weak, since the table owns the proxy.
        let leases = Arc::downgrade(self);
        let id = id.clone();
        let generation = generation.clone();
        let egress = egress::start(&self.store.folder, &folder, move |outbound| {
            let request = Request::new(Some(generation.clone()), Action::Outbound(outbound));
            verdict(leases.clone(), id.clone(), request)
        });
        entry.egress = Some(egress.map_err(|error| {
            let message = format!("the sandbox's proxy can't be started: {error}");
            ErrorBody::new(ErrorCode::InternalError, message)
        })?);
        Ok(())
    }

    /// What a visitor's connections to this port must run as, so that they can be cut. Take it
    /// before asking whether they may come in, or a revocation in between would miss them.
    pub fn visitors(&self, id: &LeaseId, port: u16) -> Tasks {
        lock(&self.table).visitors.entry((id.clone(), port)).or_default().clone()
    }
}

async fn verdict(leases: Weak<Leases>, id: LeaseId, request: Request) -> Verdict {
    if let Some(leases) = leases.upgrade()
        && let Reply::Outbound(verdict) = leases.ask(&id, request).await
    {
        return verdict;
    }
    Verdict::Blocked { message: "this sandbox's lease has ended".into() }
}
