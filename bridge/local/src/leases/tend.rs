//! Each lease's own task: it starts the sandbox or takes it over, watches it, and ends it.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_runner::lock;
use bridge_runner::web::{Answer, PATIENCE};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Acquire, LeaseState, Limits};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

use super::{Leases, State};
use crate::register::{EndReason, Entry, Record, Register, lost};
use crate::sandbox::{self, Launcher, Sandbox, now_ms, within};
use crate::store::Store;
use crate::tasks::Tasks;

const START_LIMIT: Duration = Duration::from_secs(30);
/// How often a keeper is told of activity, and the clock is read again in case it has jumped.
const TICK_MS: u64 = 1_000;
/// How many times in a row a runner may fail to say whether it is idle.
const MOST_SILENCES: u32 = 3;

impl Leases {
    /// Takes up what the last bridge on this folder left, at whatever moment it stopped.
    pub async fn recover(
        store: Store,
        mut saved: Vec<(LeaseId, Entry)>,
        launcher: Launcher,
        limits: Limits,
    ) -> Arc<Self> {
        let (mut sandboxes, mut strays) =
            (HashMap::new(), HashSet::<_>::from_iter(store.sandbox_folders()));
        for (id, entry) in saved.iter_mut().filter(|(_, entry)| entry.live().is_some()) {
            let Some(lease) = &mut entry.lease else { continue };
            let folder = store.sandbox_folder(id, &lease.generation);
            strays.remove(&folder);
            let Some(sandbox) = Sandbox::adopt(&folder).await else { continue };
            // Newer than the record, which activity doesn't rewrite and a full disk can't.
            if let Ok(expiry) = sandbox.expiry.read().as_ref()
                && expiry.active_at >= lease.last_active_at
            {
                lease.last_active_at = expiry.active_at;
                lease.last_heard_at = lease.last_heard_at.max(expiry.active_at);
                lease.held_until = Some(expiry.held_until).filter(|until| *until != u64::MAX);
            }
            sandboxes.insert(id.clone(), Arc::new(sandbox));
        }
        let register = Register::new(limits, saved);
        let live: Vec<_> = register.live().map(|(id, lease)| (id.clone(), lease.clone())).collect();
        let state =
            State { register, sandboxes, unsaved: Default::default(), troubles: HashMap::new() };
        let (tasks, changed) = (Tasks::default(), Notify::new());
        let leases =
            Arc::new(Self { store, launcher, tasks, limits, state: Mutex::new(state), changed });
        for (id, Record { generation, state, .. }) in live {
            if state == LeaseState::Starting {
                leases
                    .update(|register, now| register.end(&id, &generation, EndReason::Failed, now));
            } else if !lock(&leases.state).sandboxes.contains_key(&id) {
                leases.lose(&id, &generation);
            }
            let tended = leases.clone();
            leases.tasks.spawn(async move { tended.tend(&id, &generation).await });
        }
        for folder in strays {
            leases.tasks.spawn(async move { drop(sandbox::clear(&folder).await) });
        }
        leases
    }

    /// The life of a lease that has just been recorded. A failure is told only once it is cleaned up.
    pub(super) async fn start(
        self: Arc<Self>,
        id: LeaseId,
        wish: Acquire,
        tell: oneshot::Sender<Answer<Record>>,
    ) {
        let generation = &wish.generation;
        let outcome = tokio::select! {
            outcome = self.boot(&id, &wish) => outcome,
            () = self.until(|register| register.get(&id).is_none_or(|it| !it.is_open())) => {
                Err(lost(&id, self.read(|register| register.get(&id)?.end_reason)))
            }
        };
        if outcome.is_ok() {
            let _ = tell.send(outcome);
            return self.tend(&id, generation).await;
        }
        self.update(|register, now| register.end(&id, generation, EndReason::Failed, now));
        self.tend(&id, generation).await;
        let _ = tell.send(outcome);
    }

    async fn boot(&self, id: &LeaseId, wish: &Acquire) -> Answer<Record> {
        let failed = |error: io::Error| self.failure(&error.to_string(), error.kind());
        self.ensure_saved(id).map_err(failed)?;
        let record =
            || self.read(|register| register.get(id).cloned()).ok_or_else(|| lost(id, None));
        let mut expiry = self.expiry(&record()?);
        // Until it runs: a slow start is not idleness, and a bridge that dies now leaves nothing for long.
        expiry.idle_ms = u64::MAX;
        expiry.ends_at = expiry.ends_at.min(now_ms() + START_LIMIT.as_millis() as u64);
        let folder = self.store.sandbox_folder(id, &wish.generation);
        sandbox::clear(&folder).await.map_err(failed)?;
        let sandbox =
            Arc::new(Sandbox::launch(&self.launcher, &folder, &self.spec(wish), expiry).await?);
        lock(&self.state).sandboxes.insert(id.clone(), sandbox.clone());
        let cwd = within(START_LIMIT, async {
            sandbox.remember(sandbox.runner.status().await?.boot_id).map_err(failed)?;
            sandbox.runner.make_directory(&wish.cwd).await
        });
        let cwd = match cwd.await {
            Err(error) if error.error == ErrorCode::Unavailable => {
                sandbox.end().await;
                return Err(
                    self.failure(&sandbox.complaint().unwrap_or(error.message), ErrorKind::Other)
                );
            }
            cwd => cwd?,
        };
        self.update(|register, now| register.started(id, &wish.generation, cwd, now));
        self.ensure_saved(id).map_err(failed)?;
        record().and_then(|it| if it.is_open() { Ok(it) } else { Err(lost(id, it.end_reason)) })
    }

    fn failure(&self, cause: &str, kind: ErrorKind) -> ErrorBody {
        let error = ErrorBody::new(
            ErrorCode::InternalError,
            format!("the sandbox could not be started: {cause}"),
        );
        match kind {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error.with_hint(format!(
                "free some space on the disk of {}",
                self.store.folder().display()
            )),
            _ => error,
        }
    }

    /// Ends a lease whose sandbox has gone: by its deadline, if that has passed, since its keeper
    /// will have acted on it.
    fn lose(&self, id: &LeaseId, generation: &Generation) {
        self.update(|register, now| {
            register.expire(id, now);
            register.end(id, generation, EndReason::Lost, now);
        });
    }

    /// Watches a lease until its end is decided, and then carries that out.
    async fn tend(&self, id: &LeaseId, generation: &Generation) {
        let sandbox = lock(&self.state).sandboxes.get(id).cloned();
        if let Some(sandbox) = sandbox {
            tokio::select! {
                biased;
                () = self.until(|register| register.get(id).is_none_or(|it| !it.is_open())) => {}
                _ = sandbox.gone() => self.lose(id, generation),
                () = self.enforce_deadline(id, generation, &sandbox) => {}
            }
            sandbox.end().await;
        }
        let folder = self.store.sandbox_folder(id, generation);
        let mut pause = Duration::from_millis(100);
        while let Err(error) = sandbox::clear(&folder).await {
            lock(&self.state).troubles.insert(id.clone(), format!("{}: {error}", folder.display()));
            sleep(pause).await;
            pause = (pause * 2).min(START_LIMIT);
        }
        lock(&self.state).sandboxes.remove(id);
        lock(&self.state).troubles.remove(id);
        self.update(|register, now| register.ended(id, generation, now));
    }

    /// Returns once the lease is no longer open.
    async fn enforce_deadline(&self, id: &LeaseId, generation: &Generation, sandbox: &Sandbox) {
        let mut silences = 0;
        loop {
            let changed = self.changed.notified();
            let Some(lease) = self.read(|it| it.get(id).filter(|it| it.is_open()).cloned()) else {
                return;
            };
            let left = |deadline: Option<(u64, _)>| {
                deadline.map_or(u64::MAX, |(at, _)| at.saturating_sub(now_ms()))
            };
            let (left, hard_left) =
                (left(lease.deadline(&self.limits)), left(lease.hard_deadline()));
            if left > 0 {
                self.publish(&lock(&self.state), id);
                sandbox.runner.shed_connection();
                // The least keeps a very short idle limit from asking the runner without pause.
                let pause = left.clamp(20, TICK_MS).min(hard_left);
                let _ = tokio::time::timeout(Duration::from_millis(pause), changed).await;
                continue;
            }
            if hard_left == 0 {
                self.update(|register, now| register.enforce_hard_deadline(id, now));
                continue;
            }
            let status =
                within(PATIENCE.min(Duration::from_millis(hard_left)), sandbox.runner.status())
                    .await;
            silences = if status.is_ok() { 0 } else { silences + 1 };
            self.update(|register, now| {
                if let Ok(status) = &status {
                    register.runner_idle(id, generation, status.idle_ms, now);
                }
                if status.is_ok() || silences >= MOST_SILENCES {
                    register.expire(id, now);
                }
            });
        }
    }
}
