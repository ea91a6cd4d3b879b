//! Copies of a lease's files, for a snapshot or a fork.

use bridge_wire::egress::NetworkReport;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseRef};
use bridge_wire::runner::Mark;
use serde::{Deserialize, Serialize};

use super::{Copying, Halt, Machine, Progress, finished};
use crate::effects::{Launch, Origin, Task};
use crate::endpoint::Endpoint;
use crate::record::Record;
use crate::request::{Between, Request, Target};
use crate::sleep::{Phase, SavedFiles};
use crate::snapshot::Base;
use crate::tasks::Work;
use crate::vault::Vault;

/// How many copies are remembered that nobody has come back for.
const KEPT_COPIES: usize = 16;

/// A copy, and all else that a fork takes from its source.
#[derive(Serialize, Deserialize)]
pub(super) struct Copied {
    pub base: Base,
    lease: Record,
    vault: Vault,
}

impl Machine {
    pub(super) fn is_copying(&self) -> bool {
        self.copies.iter().any(|copy| copy.result.is_none())
    }

    /// A copy may outlast the request that began it, and is kept for that request's repeat. One that
    /// can't begin at once is refused, so that none begins after its asker has given up.
    pub(super) fn copy_files(&mut self, target: &Target, key: &Generation) -> Progress<Copied> {
        let now = self.now;
        let is_settled =
            matches!(self.running(target)?.sleep.phase, Phase::Awake | Phase::Asleep { .. });
        let Some(index) = self.copies.iter().position(|copy| copy.key == *key) else {
            if !is_settled || self.is_copying() {
                let message = format!("the files of lease {} are being moved just now", self.id);
                return Err(ErrorBody::new(ErrorCode::Unavailable, message).into());
            }
            self.copies.drain(..self.copies.len().saturating_sub(KEPT_COPIES));
            self.copies.push(Copying { key: key.clone(), result: None });
            self.lease()?.touch(now);
            return Err(Halt::Wait);
        };
        let files = self.copies[index].result.clone().ok_or(Halt::Wait)?;
        self.copies.remove(index);
        let vault = Vault { urls: Default::default(), ..self.vault.clone() };
        let lease = self.lease()?.clone();
        let base = Base { key: key.clone(), files: files?, image: lease.image() };
        Ok(Copied { base, lease, vault })
    }

    pub(super) fn tend_copy(&mut self) {
        let Some(index) = self.copies.iter().position(|copy| copy.result.is_none()) else { return };
        let Ok(result) = finished(self.make_copy(self.copies[index].key.clone())) else { return };
        self.copies[index].result = Some(result);
        self.tasks.forget(Work::Copying);
    }

    fn make_copy(&mut self, key: Generation) -> Progress<SavedFiles> {
        let untouched = self.untouched.clone().filter(|_| !self.tasks.awaits_call(Endpoint::MARK));
        let lease = self.lease()?;
        let generation = lease.generation.clone();
        if let Some(files) = lease.sleep.files().cloned().or(untouched) {
            let asleep = Some(files.handle.clone());
            let copied = self.run(Work::Copying, Task::CopyFiles { generation, key, asleep })?;
            let SavedFiles { handle, bytes, .. } = self.saved_files(copied, None)?;
            return Ok(SavedFiles { handle, bytes: bytes.or(files.bytes), ..files });
        }
        let mark = key.to_string();
        self.tell_runner(Work::Copying, Endpoint::MARK, &Mark { mark: mark.clone() })?;
        let copied = self.run(Work::Copying, Task::CopyFiles { generation, key, asleep: None })?;
        self.saved_files(copied, Some(mark))
    }

    pub(super) fn ask_for_copy(
        &mut self,
        work: Work,
        source: &LeaseRef,
        key: Generation,
    ) -> Progress<Copied> {
        self.ask(work, &source.id, Request::between(Some(source), Between::CopyFiles { key }))
    }

    /// Makes this new lease a fork of that one.
    pub(super) fn inherit_from(&mut self, source: &LeaseRef) -> Progress<Box<Launch>> {
        let key = self.lease()?.generation.clone();
        let Copied { base, lease: original, vault } = self
            .persist(Work::Asking, |this| this.ask_for_copy(Work::Asking, source, key.clone()))?;
        self.tasks.forget(Work::Asking);
        self.vault.env = vault.env;
        self.vault.secrets = vault.secrets;
        let rates = self.policy.rates(&original.blueprint.instance_type);
        let (lease, policy) = self.lease_and_policy()?;
        lease.terms = lease.terms.of_fork(original.terms);
        lease.blueprint = original.blueprint;
        lease.inherited_image = base.image;
        lease.network = original.network.map(|it| NetworkReport::new(it.egress));
        lease.start_from(&base.files, policy);
        let budget = lease.meter.budget_nano_usd().or(original.meter.budget_nano_usd());
        lease.meter.begin_run(&key, budget, true, rates);
        // Where a start leaves its files as they were, the forks of this fork can share them.
        self.untouched = Some(base.files.clone()).filter(|_| !self.policy.files_outlast_sandbox);
        self.info("forked", format!("it has the files of lease {}", source.id));
        self.launch_from(Some(Origin::Fork { handle: base.files.handle }))
    }
}
