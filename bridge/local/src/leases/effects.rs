//! Carries out a machine's effects.

use std::sync::Arc;
use std::time::Duration;

use bridge_leases::{Effect, Event, Level, Outcome, Task};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use futures_util::future::BoxFuture;
use tokio::time::sleep;

use super::table::{Ending, Entry, Leases, Table, no_sandbox};
use crate::disk::{self, Outlasts};
use crate::tasks::Tasks;

impl Leases {
    /// Gives the end of a task that takes no time. Any other reports its own.
    pub(super) fn carry_out(
        self: &Arc<Self>,
        table: &mut Table,
        id: &LeaseId,
        entry: &mut Entry,
        effect: Effect,
    ) -> Option<Event> {
        match effect {
            Effect::Run { id: task, task: what } => {
                let outcome = self.begin(table, id, entry, task, what)?;
                return Some(Event::Done { task, outcome });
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
        None
    }

    fn begin(
        self: &Arc<Self>,
        table: &mut Table,
        id: &LeaseId,
        entry: &mut Entry,
        number: u64,
        task: Task,
    ) -> Option<Outcome> {
        let leases = self.clone();
        let own = id.clone();
        let sandbox = entry.sandbox.clone();
        let work: BoxFuture<Ending> = match task {
            Task::Save { record, vault } => return self.save(id, entry, number, record, vault),
            Task::TakeSlot { slot, most } => {
                if table.with_slot(slot).filter(|other| *other != id).count() >= most as usize {
                    return Some(Outcome::Full);
                }
                table.slots.insert(own, slot);
                return Some(Outcome::Done);
            }
            Task::FreeSlot => {
                table.slots.remove(id);
                return Some(Outcome::Done);
            }
            Task::Identify { image } => Box::pin(async move {
                Ok(Outcome::Identified { system: leases.launcher.identify(image).await? })
            }),
            Task::Start(launch) => {
                entry.start = Tasks::default();
                let start = entry.start.stoppable(async move { leases.start(&own, &launch).await });
                Box::pin(async { start.await.ok_or_else(given_up)? })
            }
            Task::Find { generation } => {
                Box::pin(async move { Ok(leases.find(&own, &generation).await) })
            }
            Task::Watch => {
                let generation = entry.machine.ledger().live_generation()?.clone();
                Box::pin(async move { Ok(leases.watch(&own, &generation).await) })
            }
            Task::Call(call) => {
                Box::pin(async move { sandbox.ok_or_else(no_sandbox)?.runner.call(call).await })
            }
            Task::SaveFiles { generation } => {
                Box::pin(async move { leases.save_files(&own, &generation).await })
            }
            Task::Stop { generation } => {
                let start = entry.start.clone();
                Box::pin(async move {
                    start.stop().await;
                    leases.stop(&own, &generation).await
                })
            }
            Task::CopyFiles { generation, key, .. } => {
                let tasks = table.copies.entry(key.clone()).or_default();
                let copy = tasks
                    .stoppable(async move { leases.copy_files(&own, &generation, &key).await });
                Box::pin(async { copy.await.ok_or_else(given_up)? })
            }
            Task::Destroy { generation } => {
                let under_way = [Some(entry.start.clone()), table.copies.remove(&generation)];
                Box::pin(async move {
                    for tasks in under_way.into_iter().flatten() {
                        tasks.stop().await;
                    }
                    leases.destroy(&own, &generation).await
                })
            }
            Task::Ask { id: other, request } => Box::pin(async move {
                let answer = leases.respond(&other, *request).await?;
                Ok(Outcome::Answered { status: answer.status, body: answer.body })
            }),
            Task::Meter { entries } if entry.outlasts == Outlasts::Kill => {
                return Some(self.written(self.meter(&entries, Outlasts::Kill)));
            }
            Task::Meter { entries } => Box::pin(async move {
                let writer = leases.clone();
                let metered = disk::aside(move || writer.meter(&entries, Outlasts::PowerCut));
                Ok(leases.written(metered.await))
            }),
            Task::ReadSpent { day } => Box::pin(leases.spent(day)),
            Task::Disconnect { port } => {
                // A gateway closes connections as its rules change.
                if let Some(visitors) = port.and_then(|port| table.visitors.remove(&(own, port))) {
                    drop(visitors.stop());
                }
                return Some(Outcome::Done);
            }
            Task::Enforce { rules } => {
                sandbox.iter().for_each(|sandbox| sandbox.orders.set(rules.clone()));
                Box::pin(async move { leases.enforce(&*sandbox.ok_or_else(no_sandbox)?).await })
            }
            Task::Append { chain, log, at, source } => {
                let outlasts = entry.outlasts;
                Box::pin(
                    async move { leases.append(&own, (chain, log, at), source, outlasts).await },
                )
            }
            Task::Prune { keep } => Box::pin(async move { leases.prune(&own, keep).await }),
            Task::Pause { ms } => Box::pin(async move {
                sleep(Duration::from_millis(ms)).await;
                Ok(Outcome::Done)
            }),
        };
        let leases = self.clone();
        let id = id.clone();
        self.tasks.spawn(async move {
            let outcome = work.await.unwrap_or_else(|error| Outcome::Failed { error });
            leases.step(&id, Event::Done { task: number, outcome });
        });
        None
    }
}

fn given_up() -> ErrorBody {
    ErrorBody::new(ErrorCode::Unavailable, "it was given up")
}
