//! A lease's ingress: one port, which whoever has its key may reach for as long as the lease lives.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ingress::Ingress;
use serde_json::json;

use super::{Machine, Progress, Waiter};
use crate::addresses;
use crate::effects::{Reply, Task};
use crate::record::OpenIngress;
use crate::request::Target;

impl OpenIngress {
    fn of(Ingress { port, key }: &Ingress) -> Self {
        Self { port: *port, key_digest: addresses::digest(&json!(key), 32) }
    }
}

impl Machine {
    pub(super) fn open_ingress(&mut self, waiter: &mut Waiter, ingress: &Ingress) -> Progress<()> {
        let open = OpenIngress::of(ingress);
        let lease = self.running(&waiter.request.target)?;
        if !std::mem::replace(&mut waiter.has_acted, true) && lease.ingress.as_ref() != Some(&open)
        {
            if let Some(OpenIngress { port, .. }) = lease.ingress.replace(open) {
                self.tasks.begin_and_forget(Task::Disconnect { port: Some(port) });
            }
            self.info("ingress_opened", format!("port {} is open to its host", ingress.port));
        }
        self.recorded()
    }

    /// A stranger can't tell a lease that exists from one that doesn't. Nobody wakes a sleeper this
    /// way, since what listened on the port has ended with its sandbox.
    pub(super) fn let_in(&mut self, target: &Target, ingress: &Ingress) -> Progress<Reply> {
        let known = self.open(target).ok().and_then(|lease| lease.ingress.as_ref());
        if known != Some(&OpenIngress::of(ingress)) {
            return Err(ErrorBody::new(ErrorCode::Unauthorized, "that secret opens nothing").into());
        }
        Ok(self.still_awake(target)?.relay(None))
    }
}
