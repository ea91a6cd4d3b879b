//! What a runner is told before its first command, and again when that changes.

use bridge_wire::egress::{GIT_SETTINGS, git_settings};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::Recording;
use bridge_wire::runner::{Passage, Prepare, Prepared};
use serde_json::json;

use super::{Halt, Machine, Progress};
use crate::addresses;
use crate::endpoint::Endpoint;
use crate::tasks::Work;

impl Machine {
    /// The runner of a lease that needs none of this is told nothing.
    pub(super) fn prepare_runner(&mut self, work: Work) -> Progress<()> {
        self.enforce(work)?;
        let mut env = self.preview_variables()?;
        let has_gateway = self.has_gateway();
        let (lease, policy) = self.lease_and_policy()?;
        let egress = lease.egress();
        env.extend(git_settings(&egress).map(|settings| (GIT_SETTINGS.into(), settings)));
        let passage = Passage {
            authority_file: lease.allow_list().map(|_| policy.authority_file.clone()),
            renews_authority: !policy.has_gateways,
            forwards: if has_gateway { egress.loopback_hosts() } else { Vec::new() },
        };
        let prepare = Prepare {
            generation: lease.generation.clone(),
            journals: lease.saves_files() && policy.files_outlast_sandbox,
            lingers: lease.saves_files() && policy.warns_before_stop,
            env,
            passage: Some(passage)
                .filter(|it| it.authority_file.is_some() || !it.forwards.is_empty()),
            recording: lease.has_history.then(|| Recording {
                workspace: lease.terms.asked_cwd.clone().unwrap_or(lease.terms.remote_cwd.clone()),
                mounts: lease.blueprint.spec.mounts.iter().map(|it| it.inside.clone()).collect(),
                most_bytes: lease.limits.max_history_bytes,
            }),
        };
        let is_plain = !lease.saves_files()
            && !lease.has_history
            && prepare.env.is_empty()
            && prepare.passage.is_none();
        let is_restored = lease.boot.expected_mark.is_some() || lease.sleep.files().is_some();
        if is_plain && !is_restored && lease.boot.prepared.is_none() {
            return Ok(());
        }
        let digest = Some(addresses::digest(&json!(prepare), 8));
        if lease.boot.prepared == digest {
            return Ok(());
        }
        let is_optional = prepare.env.is_empty() && prepare.passage.is_none();
        let marks = match self.ask_runner(work, Endpoint::PREPARE, &prepare) {
            Ok(Prepared { marks }) => marks,
            // The oldest runners lack the route, and their files can be saved without it.
            Err(Halt::Refuse(error)) if is_optional && error.error == ErrorCode::Unsupported => {
                Vec::new()
            }
            Err(halt) => return Err(halt),
        };
        // A sleeper's files may yet be there, so it sleeps on.
        let code = if self.is_waking() { ErrorCode::InternalError } else { ErrorCode::LeaseLost };
        let boot = &mut self.lease()?.boot;
        if boot.expected_mark.as_ref().is_some_and(|mark| !marks.contains(mark)) {
            let message = "the sandbox started without the files that were saved";
            let hint = "try again later, or destroy the lease to do without them";
            return Err(ErrorBody::new(code, message).with_hint(hint).into());
        }
        boot.prepared = digest;
        // The end of a boot is saved anyway, and each save of such a lease waits for the disk.
        self.changed |= !self.is_booting();
        Ok(())
    }
}
