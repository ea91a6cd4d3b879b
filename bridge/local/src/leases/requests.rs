//! What each request does to a lease.

use std::sync::Arc;
use std::time::Duration;

use bridge_runner::lock;
use bridge_runner::web::{Answer, PATIENCE};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Acquire, Lease, LeasePage, LeaseState};
use bridge_wire::runner::RunnerStatus;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Leases;
use crate::register::{Acquired, Record, Register, lost, starting};
use crate::sandbox::{Client, Sandbox, within};

/// How long a failed request waits to learn whether its runner has died.
const DEATH_NOTICE: Duration = Duration::from_millis(400);

/// What must hold for a destroy to go ahead.
#[derive(Default)]
pub struct Conditions {
    pub turn: Option<u64>,
    pub if_idle_ms: Option<u64>,
}

impl Leases {
    /// Returns once the sandbox runs, however long that takes.
    pub async fn acquire(self: &Arc<Self>, id: &LeaseId, wish: &Acquire) -> Answer<Lease> {
        self.launcher.check(&self.spec(wish))?;
        let settled = |register: &Register| {
            register
                .get(id)
                .is_none_or(|it| matches!(it.state, LeaseState::Running | LeaseState::Ended))
        };
        loop {
            match self.update(|register, now| register.acquire(id, wish, now))? {
                Acquired::Ready(lease) => return Ok(self.view(id, &lease)),
                Acquired::Wait => self.until(settled).await,
                Acquired::Start => {
                    let (tell, outcome) = oneshot::channel();
                    self.tasks.spawn(self.clone().start(id.clone(), wish.clone(), tell));
                    return Ok(self.view(id, &outcome.await.map_err(|_| starting(id))??));
                }
                Acquired::Join(generation) => match self.join(id, &generation, wish).await {
                    Err(error) if error.error == ErrorCode::LeaseLost => {}
                    joined => return joined,
                },
            }
        }
    }

    async fn join(&self, id: &LeaseId, generation: &Generation, wish: &Acquire) -> Answer<Lease> {
        let cwd = self.ask(id, generation, async |runner| {
            within(PATIENCE, runner.make_directory(&wish.cwd)).await
        });
        let cwd = cwd.await?;
        self.amend(id, |register, now| register.join(id, generation, wish, cwd, now))
    }

    /// Changes a lease, and returns it as clients see it.
    pub fn amend(
        &self,
        id: &LeaseId,
        change: impl FnOnce(&mut Register, u64) -> Answer<Record>,
    ) -> Answer<Lease> {
        self.update(change).map(|lease| self.view(id, &lease))
    }

    /// Makes a request of a running lease's runner. It counts as activity.
    pub async fn ask<T>(
        &self,
        id: &LeaseId,
        generation: &Generation,
        request: impl AsyncFnOnce(&Client) -> Answer<T>,
    ) -> Answer<T> {
        let admit = || self.update(|register, now| register.touch(id, generation, now));
        admit()?;
        let sandbox = self.sandbox(id, generation).ok_or_else(|| lost(id, None))?;
        let answer = request(&sandbox.runner).await;
        if answer.as_ref().is_err_and(|error| error.error == ErrorCode::Unavailable) {
            let ending = |register: &Register| register.get(id).is_none_or(|it| !it.is_open());
            let _ = timeout(DEATH_NOTICE, self.until(ending)).await;
            admit()?;
        }
        answer
    }

    fn sandbox(&self, id: &LeaseId, generation: &Generation) -> Option<Arc<Sandbox>> {
        let state = lock(&self.state);
        let is_running =
            |it: &Record| it.generation == *generation && it.state == LeaseState::Running;
        state.sandboxes.get(id).filter(|_| state.register.get(id).is_some_and(is_running)).cloned()
    }

    /// The status of a lease's runner, if it has one. This is no activity.
    async fn peek(&self, id: &LeaseId, generation: &Generation) -> Answer<Option<RunnerStatus>> {
        let Some(sandbox) = self.sandbox(id, generation) else { return Ok(None) };
        let status = within(PATIENCE / 2, sandbox.runner.status()).await?;
        self.update(|register, now| register.runner_idle(id, generation, status.idle_ms, now));
        Ok(Some(status))
    }

    pub async fn resume(
        &self,
        id: &LeaseId,
        generation: &Generation,
        held: bool,
        turn: Option<u64>,
    ) -> Answer<Lease> {
        self.ask(id, generation, async |runner| within(PATIENCE, runner.status()).await).await?;
        self.amend(id, |register, now| register.resume(id, generation, held, turn, now))
    }

    pub async fn keep(
        &self,
        id: &LeaseId,
        generation: &Generation,
        stop: bool,
        turn: Option<u64>,
    ) -> Answer<Lease> {
        if stop {
            self.read(|register| register.check_turn(id, generation, turn))?;
            self.ask(id, generation, async |runner| within(PATIENCE, runner.stop()).await).await?;
        }
        self.amend(id, |register, now| register.keep(id, generation, turn, now))
    }

    /// Succeeds only once the generation has no process and no folder.
    pub async fn destroy(
        &self,
        id: &LeaseId,
        generation: &Generation,
        Conditions { turn, if_idle_ms }: Conditions,
        patience: Duration,
    ) -> Answer<()> {
        let until = tokio::time::Instant::now() + patience;
        let status = if if_idle_ms.is_some() { self.peek(id, generation).await? } else { None };
        let running = status.is_some_and(|it| it.commands.iter().any(|it| it.exit.is_none()));
        self.update(|register, now| {
            register.check_turn(id, generation, turn)?;
            match if_idle_ms {
                Some(idle_ms) => register.destroy_if_idle(id, generation, idle_ms, running, now)?,
                None => register.destroy(id, generation, now),
            }
            Answer::Ok(())
        })?;
        let gone = self.until(|register| !register.has_sandbox(id, generation));
        tokio::time::timeout_at(until, gone).await.map_err(|_| {
            let trouble = lock(&self.state).troubles.get(id).map(|trouble| format!(": {trouble}"));
            let message = format!("the sandbox of lease {id} is still being removed");
            ErrorBody::new(ErrorCode::Unavailable, message + &trouble.unwrap_or_default())
        })
    }

    /// The id's latest generation, which is the one that a 0.1 client means.
    pub fn generation(&self, id: &LeaseId) -> Answer<Generation> {
        self.read(|register| Some(register.get(id)?.generation.clone()))
            .ok_or_else(|| lost(id, None))
    }

    pub async fn show(&self, id: &LeaseId) -> Answer<Lease> {
        let generation = self.generation(id)?;
        let status = self.peek(id, &generation).await.ok().flatten();
        let lease =
            self.read(|register| register.get(id).cloned()).ok_or_else(|| lost(id, None))?;
        let commands = status.filter(|_| lease.generation == generation).map(|it| it.commands);
        Ok(Lease { commands: commands.unwrap_or_default(), ..self.view(id, &lease) })
    }

    pub fn page(&self, after: Option<&LeaseId>, limit: usize, with_ended: bool) -> LeasePage {
        let found: Vec<_> = self.read(|register| {
            let listed = register.list(after, with_ended).take(limit + 1);
            listed.map(|(id, lease)| (id.clone(), lease.clone())).collect()
        });
        LeasePage {
            leases: found.iter().take(limit).map(|(id, lease)| self.view(id, lease)).collect(),
            next: (found.len() > limit).then(|| found[limit - 1].0.clone()),
        }
    }
}
