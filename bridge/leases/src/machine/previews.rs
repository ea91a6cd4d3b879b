//! Previews: a lease's own, and the machine at each one's address, which sends visitors to the lease.

use std::collections::BTreeMap;

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId, LeaseRef};
use bridge_wire::preview::{self as wire, Expose, MOST_PREVIEWS};
use serde::de::IgnoredAny;

use super::{Halt, Machine, Progress, Waiter, finished};
use crate::addresses;
use crate::effects::{Reply, Task};
use crate::previews::Pointer;
use crate::request::{Between, Request, Target};
use crate::tasks::Work;
use crate::usage::DAY_MS;

fn no_preview() -> Halt {
    ErrorBody::new(ErrorCode::NotFound, "there is no such preview").into()
}

impl Machine {
    pub(super) fn expose(
        &mut self,
        waiter: &mut Waiter,
        expose: &Expose,
    ) -> Progress<wire::Preview> {
        let port = expose.port;
        self.running(&waiter.request.target)?;
        if !waiter.has_acted {
            self.open_preview(expose, false)?;
            self.info("exposed", format!("port {port} has a preview"));
            waiter.has_acted = true;
        }
        self.point_previews(waiter.work)?;
        self.recorded()?;
        let preview = self.lease()?.previews.of_port(port).cloned().ok_or_else(no_preview)?;
        let url = self.vault.urls.get(&preview.address).cloned();
        Ok(wire::Preview { port, url, expires_at: preview.expires_at })
    }

    pub(super) fn open_preview(&mut self, expose: &Expose, is_standing: bool) -> Progress<()> {
        let now = self.now;
        let address = addresses::preview(&expose.token);
        let previews = &mut self.lease()?.previews;
        if previews.revoked.contains(&address) {
            return Err(no_preview());
        }
        if previews.of_port(expose.port).is_none() && previews.all.len() >= MOST_PREVIEWS {
            let problem = format!("a lease may have {MOST_PREVIEWS} previews, and this one has");
            return Err(ErrorBody::invalid(problem)
                .with_hint("end one with `expose --revoke`")
                .into());
        }
        let preview = previews.open(expose, now);
        preview.standing_ms = is_standing.then_some(expose.ttl_ms).or(preview.standing_ms);
        let own_address = preview.address.clone();
        let kept: Vec<_> = previews.all.iter().map(|preview| preview.address.clone()).collect();
        self.vault.urls.retain(|address, _| kept.contains(address));
        // It keeps its token, and takes the rest anew, since the bridge's address may have changed.
        let old = self.vault.urls.get(&own_address).and_then(|url| wire::parse_url(url));
        let token = old.map_or(expose.token.clone(), |(_, token)| token);
        let url = expose.url.replacen(expose.token.as_str(), token.as_str(), 1);
        self.vault.urls.insert(own_address, url);
        Ok(())
    }

    /// Has each new preview's address lead here.
    pub(super) fn point_previews(&mut self, work: Work) -> Progress<()> {
        let id = self.id.clone();
        let lease = LeaseRef { id, generation: self.lease()?.generation.clone() };
        while let Some(index) = self.lease()?.previews.all.iter().position(|it| !it.is_pointed) {
            let address = self.lease()?.previews.all[index].address.clone();
            let request = Request::between(None, Between::Point { lease: lease.clone() });
            self.ask::<IgnoredAny>(work, &address, request)?;
            self.lease()?.previews.all[index].is_pointed = true;
            self.changed = true;
        }
        Ok(())
    }

    pub(super) fn preview_variables(&mut self) -> Progress<BTreeMap<String, String>> {
        let previews = self.lease()?.previews.all.clone();
        let standing = previews.iter().filter(|preview| preview.standing_ms.is_some());
        let variables = standing.filter_map(|preview| {
            let url = self.vault.urls.get(&preview.address)?;
            Some((format!("EVERMORE_PREVIEW_URL_{}", preview.port), url.clone()))
        });
        Ok(variables.collect())
    }

    pub(super) fn revoke(&mut self, waiter: &mut Waiter, port: u16) -> Progress<()> {
        let previews = &mut self.open(&waiter.request.target)?.previews;
        if !std::mem::replace(&mut waiter.has_acted, true) && previews.revoke(port) {
            self.info("revoked", format!("the preview of port {port} was revoked"));
        }
        self.run(waiter.work, Task::Disconnect { port: Some(port) })?;
        self.recorded()
    }

    pub(super) fn expire_previews(&mut self) -> Progress<()> {
        let now = self.now;
        for port in self.lease()?.previews.expire(now) {
            self.tasks.begin_and_forget(Task::Disconnect { port: Some(port) });
            self.info("preview_expired", format!("the preview of port {port} expired"));
        }
        Ok(())
    }

    /// What a page asks for by itself neither wakes the lease nor keeps it awake.
    pub(super) fn visit(
        &mut self,
        waiter: &mut Waiter,
        port: u16,
        token: &Generation,
        deliberate: bool,
    ) -> Progress<Reply> {
        if let Some(Pointer { lease, .. }) = &self.ledger.pointer {
            let request =
                Request::new(Some(lease.generation.clone()), waiter.request.action.clone());
            return Ok(Reply::Redirect { id: lease.id.clone(), request: Box::new(request) });
        }
        let target = &waiter.request.target.clone();
        let address = addresses::preview(token);
        let previews = &self.open(target)?.previews;
        if !previews.live().any(|preview| preview.port == port && preview.address == address) {
            return Err(no_preview());
        }
        let lease = if deliberate { self.awake(waiter)? } else { self.still_awake(target)? };
        Ok(lease.relay(None))
    }

    pub(super) fn has_preview(&mut self, target: &Target, address: &LeaseId) -> Progress<()> {
        let previews = &self.open(target)?.previews.all;
        let is_there = previews.iter().any(|preview| preview.address == *address);
        is_there.then_some(()).ok_or_else(no_preview)
    }

    /// This and `tend_pointer` run in the machine at a preview's address.
    pub(super) fn point(&mut self, lease: &LeaseRef) -> Progress<()> {
        self.changed |= self.ledger.pointer.is_none();
        let new = Pointer { lease: lease.clone(), check_at: self.now + DAY_MS };
        if self.ledger.pointer.get_or_insert(new).lease != *lease {
            return Err(ErrorBody::invalid("that token is another preview's").into());
        }
        self.recorded()
    }

    pub(super) fn tend_pointer(&mut self) {
        let due = self.ledger.pointer.clone().filter(|pointer| pointer.check_at <= self.now);
        let Some(Pointer { lease, .. }) = due else { return };
        let check = Between::CheckPreview { address: self.id.clone() };
        let request = Request::between(Some(&lease), check);
        let Ok(answer) = finished(self.ask::<IgnoredAny>(Work::Asking, &lease.id, request)) else {
            return;
        };
        let is_gone =
            answer.is_err_and(|it| matches!(it.error, ErrorCode::NotFound | ErrorCode::LeaseLost));
        self.ledger.pointer = (!is_gone).then_some(Pointer { lease, check_at: self.now + DAY_MS });
        self.tasks.forget(Work::Asking);
        self.changed = true;
    }
}
