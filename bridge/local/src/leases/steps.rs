//! Gives events to machines, and carries out their effects.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bridge_leases::{
    Action, Dialect, Effect, Event, Ledger, Level, Machine, Outcome, Reply, Request, Target, Task,
};
use bridge_runner::lock;
use bridge_wire::ids::LeaseId;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::sandboxes;
use super::table::{Entry, Leases, Table};
use crate::sandbox::now_ms;

/// How often the clock is read again, in case it has jumped.
const LONGEST_SLEEP_MS: u64 = 1_000;

impl Leases {
    /// The machine's reply. If this future is dropped, the machine hears that its client has gone.
    pub async fn ask(self: &Arc<Self>, id: &LeaseId, request: Request) -> Reply {
        struct HangUp<'a>(&'a Arc<Leases>, &'a LeaseId, u64);
        impl Drop for HangUp<'_> {
            fn drop(&mut self) {
                if lock(&self.0.table).replies.remove(&self.2).is_some() {
                    self.0.step(self.1, Event::HungUp { ticket: self.2 });
                }
            }
        }
        let (sender, reply) = oneshot::channel();
        let ticket = {
            let mut table = lock(&self.table);
            let ticket = table.last_ticket + 1;
            table.last_ticket = ticket;
            table.replies.insert(ticket, sender);
            ticket
        };
        let _hang_up = HangUp(self, id, ticket);
        self.step(id, Event::Request { ticket, request });
        reply.await.expect("only a reply or this future's drop takes the sender")
    }

    pub(super) fn step(self: &Arc<Self>, id: &LeaseId, event: Event) {
        let table = &mut *lock(&self.table);
        let mut entry = table.entries.remove(id).unwrap_or_else(|| {
            Entry::new(Machine::new(id.clone(), self.policy.clone(), Ledger::default()))
        });
        let (mut events, mut alarm_at) = (VecDeque::from([event]), None);
        while let Some(event) = events.pop_front() {
            let output = entry.machine.step(event, now_ms());
            alarm_at = output.alarm_at;
            for effect in output.effects {
                match effect {
                    Effect::Run { id: task, task: what } => {
                        let outcome = self.begin(table, id, &mut entry, task, what);
                        events.extend(outcome.map(|outcome| Event::Done { task, outcome }));
                    }
                    Effect::Reply { ticket, reply } => {
                        table.replies.remove(&ticket).map(|sender| sender.send(reply));
                    }
                    Effect::Log { level: Level::Info, event, message } => {
                        tracing::info!(lease = %id, event, "{message}");
                    }
                    Effect::Log { level: Level::Warn, event, message } => {
                        tracing::warn!(lease = %id, event, "{message}");
                    }
                }
            }
        }
        sandboxes::tell_keeper(id, &mut entry);
        if let Some(at) = alarm_at.filter(|at| entry.alarm_at.is_none_or(|set| *at < set)) {
            entry.alarm_at.replace(at).map(|later| table.alarms.remove(&(later, id.clone())));
            table.alarms.insert((at, id.clone()));
            self.alarm_set.notify_one();
        }
        if !entry.machine.is_empty() {
            table.entries.insert(id.clone(), entry);
        }
    }

    /// The outcome of a task that takes no time. Any other reports its own end.
    fn begin(
        self: &Arc<Self>,
        table: &mut Table,
        id: &LeaseId,
        entry: &mut Entry,
        number: u64,
        task: Task,
    ) -> Option<Outcome> {
        let (leases, lease_id, sandbox) = (self.clone(), id.clone(), entry.sandbox.clone());
        match task {
            Task::Save { record } => {
                return Some(match self.store.save(id, record.as_deref()) {
                    Ok(()) => Outcome::Done,
                    Err(error) => Outcome::Failed { error: self.store.failure(&error) },
                });
            }
            Task::TakeSlot { max_leases } => {
                if !table.slots.contains(id) && table.slots.len() >= max_leases as usize {
                    return Some(Outcome::Full);
                }
                table.slots.insert(id.clone());
                return Some(Outcome::Done);
            }
            Task::FreeSlot => {
                table.slots.remove(id);
                return Some(Outcome::Done);
            }
            Task::Find { .. } => return Some(sandboxes::found(sandbox.as_deref())),
            Task::Start(launch) => {
                entry.start = Default::default();
                let start =
                    entry.start.stoppable(async move { leases.start(&lease_id, &launch).await });
                self.report(id, number, start);
            }
            Task::Watch => self.report(id, number, async move {
                Some(Outcome::Stopped { cause: sandbox?.gone().await })
            }),
            Task::Call(call) => {
                self.report(id, number, async move { Some(sandbox?.runner.call(call).await) })
            }
            Task::Destroy { generation } => {
                let start = entry.start.clone();
                self.report(id, number, async move {
                    start.stop().await;
                    Some(leases.destroy(&lease_id, &generation).await)
                });
            }
            Task::Pause { ms } => self.report(id, number, async move {
                sleep(Duration::from_millis(ms)).await;
                Some(Outcome::Done)
            }),
        }
        None
    }

    fn report(
        self: &Arc<Self>,
        id: &LeaseId,
        task: u64,
        work: impl Future<Output = Option<Outcome>> + Send + 'static,
    ) {
        let (leases, id) = (self.clone(), id.clone());
        self.tasks.spawn(async move {
            if let Some(outcome) = work.await {
                leases.step(&id, Event::Done { task, outcome });
            }
        });
    }

    /// Rings each alarm when its time has come.
    pub(super) async fn ring_alarms(self: Arc<Self>) {
        loop {
            let next = lock(&self.table).alarms.first().cloned();
            match next {
                Some((at, id)) if at <= now_ms() => {
                    {
                        let mut table = lock(&self.table);
                        table.entries.entry(id.clone()).and_modify(|entry| entry.alarm_at = None);
                        table.alarms.remove(&(at, id.clone()));
                    }
                    self.step(&id, Event::Alarm);
                }
                _ => {
                    let left = next.map_or(u64::MAX, |(at, _)| at.saturating_sub(now_ms()));
                    let pause = Duration::from_millis(left.min(LONGEST_SLEEP_MS));
                    _ = timeout(pause, self.alarm_set.notified()).await;
                }
            }
        }
    }

    /// Destroys every lease, and waits for that.
    pub async fn destroy_all(self: &Arc<Self>) {
        while self.live_count() > 0 {
            let live = lock(&self.table).slots.clone();
            let (target, action) = (Target::default(), Action::Destroy { if_idle_ms: None });
            let destroy = Request { dialect: Dialect::Current, target, action };
            futures_util::future::join_all(live.iter().map(|id| self.ask(id, destroy.clone())))
                .await;
            tokio::task::yield_now().await;
        }
    }
}
