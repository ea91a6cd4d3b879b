//! What a new lease starts from: a snapshot, or the results of scripts that are run once.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{LeaseRef, SnapshotName};
use bridge_wire::lease::{Acquire, Keeping, Lease, Saving};
use bridge_wire::runner::{Setup, SetupProgress};
use bridge_wire::spec::Preinstall;
use serde::de::IgnoredAny;
use serde_json::json;

use super::snapshot::MAKING_LIMIT_MS;
use super::{Halt, Machine, Progress, finished, preinstall};
use crate::addresses;
use crate::effects::Task;
use crate::request::{Action, Between, Request};
use crate::snapshot::{Base, Snapshot, Stage};
use crate::tasks::Work;

const SCRIPT_LIMIT_MS: u64 = 60 * 60_000;
/// How many of the acquires that wait for a script are sure to hear of its failure.
const KEPT_ASKERS: usize = 256;

pub(super) fn still_setting_up() -> ErrorBody {
    ErrorBody::new(ErrorCode::SettingUp, "the set-up script is still running")
        .with_hint("it goes on, and a later acquire will start from its result")
}

impl Machine {
    /// For the machine of a lease that is about to be recorded.
    pub(super) fn find_base(&mut self, work: Work, acquire: &Acquire) -> Progress<Option<Base>> {
        let company = acquire.owner.company_id.as_deref();
        let spec = &acquire.spec;
        let mut base = None::<Base>;
        if let Some(name) = spec.snapshot.clone() {
            let id = addresses::snapshot(company, &name);
            let request = Request::between(None, Between::UseSnapshot { name: name.clone() });
            let found = base.insert(self.ask(work, &id, request)?);
            if let Some(asked) = spec.image.as_ref().filter(|it| found.image.as_ref() != Some(it)) {
                let had = found.image.as_deref().unwrap_or("no image");
                let message =
                    format!("snapshot {name} was made in {had}, not in the image {asked}");
                let hint = "leave the image out, or make the snapshot again in that image";
                return Err(ErrorBody::new(ErrorCode::StaleSnapshot, message)
                    .with_hint(hint)
                    .into());
            }
        }
        if let Some(Preinstall { name, script }) = &spec.preinstall {
            let found = self.find_result(work, &preinstall::apart(acquire, script), base);
            base = Some(finished(found)?.map_err(|error| preinstall::reworded(error, name))?);
        }
        if spec.setup_script.is_some() {
            base = Some(self.find_result(work, acquire, base)?);
        }
        Ok(base)
    }

    /// The result of the acquire's set-up script, on top of `base`.
    fn find_result(&mut self, work: Work, acquire: &Acquire, base: Option<Base>) -> Progress<Base> {
        let company = acquire.owner.company_id.as_deref();
        let spec = &acquire.spec;
        let beneath = match base {
            Some(base) => json!(base.key),
            None => json!(self.run(work, Task::Identify { image: spec.image.clone() })?),
        };
        let system = json!([spec.image, spec.isolation]);
        let inputs =
            json!([spec.setup_script, beneath, system, spec.mounts, spec.env, acquire.cwd]);
        let name = addresses::setup_name(&inputs);
        let id = addresses::snapshot(company, &name);
        let request = Between::UseSetup { name, acquire: Box::new(acquire.clone()) };
        self.ask(work, &id, Request::between(None, request))
    }

    /// This, `have_script_run` and `destroy_setup_lease` run in the machine of the script's result.
    pub(super) fn use_setup(&mut self, name: &SnapshotName, acquire: &Acquire) -> Progress<Base> {
        let asker = &acquire.generation;
        match &mut self.ledger.snapshot {
            Some(Snapshot { stage: Stage::Gone { error: Some(error), heard }, askers, .. })
                if !*heard || askers.contains(asker) =>
            {
                // A script that fails after every acquire has given up would otherwise fail unseen.
                self.changed |= !std::mem::replace(heard, true);
                return Err(error.clone().into());
            }
            None | Some(Snapshot { stage: Stage::Gone { .. }, .. }) => {
                let key = addresses::derived(&format!("setup at {}", self.now), asker);
                let source = LeaseRef { id: addresses::setup_lease(&key), generation: key.clone() };
                self.begin_snapshot(name, key, source, true);
                self.vault.setup = Some(Box::new(acquire.clone()));
            }
            Some(Snapshot { stage: Stage::Ready { .. }, source_to_destroy: false, .. }) => {
                return self.use_snapshot(name);
            }
            Some(_) => {}
        }
        if let Some(Snapshot { askers, .. }) = &mut self.ledger.snapshot
            && !askers.contains(asker)
        {
            askers.push(asker.clone());
            askers.drain(..askers.len().saturating_sub(KEPT_ASKERS));
            self.changed = true;
        }
        Err(Halt::Wait)
    }

    /// Every step may be repeated, and the runner starts the script only once.
    pub(super) fn have_script_run(&mut self, snapshot: &Snapshot) -> Progress<()> {
        let forgotten =
            || ErrorBody::new(ErrorCode::InternalError, "the bridge has lost the script");
        let mut acquire = *self.vault.setup.clone().ok_or_else(forgotten)?;
        let script = acquire.spec.setup_script.take().ok_or_else(forgotten)?;
        let LeaseRef { id, generation } = &snapshot.source;
        let acquire = Acquire {
            generation: generation.clone(),
            name: None,
            previews: Vec::new(),
            keeping: Keeping {
                reusable: false,
                held: false,
                keep_alive: true,
                sleeps: false,
                saving: Saving::Never,
                has_history: false,
                expires_at: Some(snapshot.created_at + MAKING_LIMIT_MS),
                ..acquire.keeping
            },
            ..acquire
        };
        let request = Request::new(None, Action::Acquire(Box::new(acquire)));
        let lease: Lease = self.ask(Work::Asking, id, request)?;
        let setup = Setup { script, cwd: lease.remote_cwd, timeout_ms: SCRIPT_LIMIT_MS };
        let request = Request::between(Some(&snapshot.source), Between::RunSetup(setup));
        let SetupProgress { exit, tail } = self.ask(Work::Asking, id, request)?;
        let exit = exit.ok_or_else(still_setting_up)?;
        let how = match (exit.exit_code, exit.signal) {
            _ if exit.timed_out => "ran for an hour, its limit".into(),
            (Some(0), _) => return Ok(()),
            (Some(code), _) => format!("failed with exit code {code}"),
            (None, signal) => format!("was killed by {:.20}", signal.unwrap_or_default()),
        };
        let output = match tail.trim_end() {
            "" => "and printed nothing".into(),
            tail => format!("and its output ended with:\n{tail:.4096}"),
        };
        let error =
            ErrorBody::new(ErrorCode::SetupFailed, format!("the set-up script {how}, {output}"));
        Err(error.with_hint("correct setupScript; nothing of this try was kept").into())
    }

    pub(super) fn destroy_setup_lease(&mut self, lease: &LeaseRef) -> Progress<()> {
        let destroy =
            Request::new(Some(lease.generation.clone()), Action::Destroy { if_idle_ms: None });
        self.ask::<IgnoredAny>(Work::Ending, &lease.id, destroy).map(drop)
    }
}
