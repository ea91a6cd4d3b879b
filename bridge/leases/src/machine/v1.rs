//! What the routes of the 0.1 bridge do, on the same leases.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{EndReason, Keep, Lease, Resume};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Halt, Machine, Progress, Waiter, finished};
use crate::endpoint::Endpoint;
use crate::request::{Request, SettingsV1};
use crate::response::Dialect;
use crate::tasks::Work;

impl Machine {
    pub(super) fn probe_v1(
        &mut self,
        waiter: &mut Waiter,
        settings: &SettingsV1,
    ) -> Progress<Value> {
        if waiter.probed.is_none() {
            // Acquiring again at each step would save again, and that is one more step.
            let cwd = match self.running(&waiter.request.target) {
                Ok(lease) => lease.terms.remote_cwd.clone(),
                Err(_) => self.acquire(waiter, &settings.acquire)?.remote_cwd,
            };
            let probed = finished(self.run_probe(waiter.work, &cwd, settings))?;
            waiter.probed = Some(probed.map_err(ErrorBody::for_0_1));
        }
        self.destroy(waiter.work, &waiter.request.target, None)?;
        Ok(waiter.probed.clone().ok_or(Halt::Wait)??)
    }

    fn run_probe(&mut self, work: Work, cwd: &str, settings: &SettingsV1) -> Progress<Value> {
        #[derive(Deserialize)]
        struct Printed {
            stdout: String,
        }
        let command = json!({ "command": "pwd", "cwd": cwd, "timeoutMs": 30_000 });
        let Printed { stdout } = self.ask_runner(work, Endpoint::EXEC, &command)?;
        let warning = self.policy.warning.as_ref().map(|warning| format!(" Warning: {warning}."));
        Ok(json!({
            "ok": true,
            "summary": format!("The bridge started a sandbox and ran a command in it.{}", warning.unwrap_or_default()),
            "metadata": {
                "provider": "cloudflare",
                "remoteCwd": cwd,
                "namedSessions": settings.session_strategy == "named",
                "stdout": stdout,
            },
        }))
    }

    pub(super) fn acquire_v1(
        &mut self,
        waiter: &mut Waiter,
        settings: &SettingsV1,
    ) -> Progress<Value> {
        Ok(lease_reply(&self.acquire(waiter, &settings.acquire)?, settings, false))
    }

    /// A 0.1 client sends its settings again with a resume.
    pub(super) fn resume_v1(
        &mut self,
        waiter: &mut Waiter,
        settings: &SettingsV1,
    ) -> Progress<Value> {
        let target = &waiter.request.target.clone();
        self.awake(waiter)?;
        let remote_cwd = self.make_directory(waiter.work, &settings.acquire.cwd)?;
        self.resume(waiter, &Resume { held: false, key: None, budget_nano_usd: None })?;
        let terms = &mut self.open(target)?.terms;
        terms.remote_cwd = remote_cwd;
        terms.asked_cwd = Some(settings.acquire.cwd.clone());
        terms.keep_alive = settings.acquire.keeping.keep_alive;
        terms.sleep_after_ms = settings.acquire.keeping.sleep_after_ms;
        Ok(lease_reply(&self.view(None)?, settings, true))
    }

    pub(super) fn release_v1(&mut self, waiter: &mut Waiter, keep: bool) -> Progress<Value> {
        let target = &waiter.request.target.clone();
        let released = match keep {
            true => self.keep(waiter, &Keep::default()).map(drop),
            false => self.destroy(waiter.work, target, None).map(drop),
        };
        match released {
            // One that has ended needs no releasing.
            Err(Halt::Refuse(error)) if error.error == ErrorCode::LeaseLost => {}
            other => other?,
        }
        Ok(json!({ "ok": true }))
    }

    /// A 0.1 client whose acquire fails never learns the id, so nobody else would end its lease.
    pub(super) fn destroy_unclaimed_v1_lease(&mut self, request: &Request) {
        let own =
            request.acquire().filter(|it| request.dialect == Dialect::V1 && !it.keeping.reusable);
        if own.is_some_and(|acquire| self.ledger.live_generation() == Some(&acquire.generation)) {
            self.end(EndReason::Destroyed, Some("its client never got it".into()));
        }
    }
}

fn lease_reply(lease: &Lease, settings: &SettingsV1, resumed: bool) -> Value {
    json!({
        "providerLeaseId": lease.id,
        "metadata": {
            "provider": "cloudflare",
            "remoteCwd": lease.remote_cwd,
            "sandboxId": lease.id,
            "sessionStrategy": settings.session_strategy,
            "sessionId": settings.session_id,
            "keepAlive": lease.keep_alive,
            "sleepAfter": settings.sleep_after,
            "normalizeId": settings.normalize_id,
            "resumedLease": resumed,
        },
    })
}
