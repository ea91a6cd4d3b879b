//! Gives events to machines: requests, the ends of tasks, and alarms.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bridge_leases::{Event, Ledger, Machine, Reply, Request, Response};
use bridge_runner::{lock, random};
use bridge_wire::error::ErrorBody;
use bridge_wire::ids::LeaseId;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::sandboxes;
use super::table::{Entry, Leases, Table, no_sandbox};
use crate::disk::Outlasts;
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
        let ticket = u64::from_le_bytes(random());
        lock(&self.table).replies.insert(ticket, sender);
        let _hang_up = HangUp(self, id, ticket);
        self.step(id, Event::Request { ticket, request });
        reply.await.expect("only a reply or this future's drop takes the sender")
    }

    /// The response to a request that is not for a runner, from whichever machine it is sent on to.
    pub async fn respond(
        self: &Arc<Self>,
        id: &LeaseId,
        request: Request,
    ) -> Result<Response, ErrorBody> {
        let mut reply = self.ask(id, request).await;
        loop {
            match reply {
                Reply::Respond(response) => return Ok(response),
                Reply::Redirect { id, request } => reply = self.ask(&id, *request).await,
                _ => return Err(no_sandbox()),
            }
        }
    }

    pub(super) fn step(self: &Arc<Self>, id: &LeaseId, event: Event) {
        self.step_in(&mut lock(&self.table), id, event);
    }

    pub(super) fn step_in(self: &Arc<Self>, table: &mut Table, id: &LeaseId, event: Event) {
        let mut entry = table.entries.remove(id).unwrap_or_else(|| {
            Entry::new(Machine::new(id.clone(), self.policy.clone(), Ledger::default(), None))
        });
        let mut events = VecDeque::from([event]);
        let mut alarm_at = None;
        while let Some(event) = events.pop_front() {
            let output = entry.machine.step(event, now_ms());
            alarm_at = output.alarm_at;
            if entry.machine.ledger().has_saved_files() {
                entry.outlasts = Outlasts::PowerCut;
            }
            entry.effects.extend(output.effects);
            while !entry.is_saving
                && let Some(effect) = entry.effects.pop_front()
            {
                events.extend(self.carry_out(table, id, &mut entry, effect));
            }
        }
        sandboxes::tell_keeper(id, &mut entry);
        if let Some(at) = alarm_at.filter(|at| entry.alarm_at.is_none_or(|set| *at < set)) {
            entry.alarm_at.replace(at).map(|later| table.alarms.remove(&(later, id.clone())));
            table.alarms.insert((at, id.clone()));
            self.alarm_set.notify_one();
        }
        if !entry.machine.is_empty() || entry.is_saving {
            table.entries.insert(id.clone(), entry);
        }
    }

    /// Rings each alarm when its time has come.
    pub(super) async fn ring_alarms(self: Arc<Self>) {
        loop {
            let next = lock(&self.table).alarms.first().cloned();
            match next {
                Some((at, id)) if at <= now_ms() => {
                    let table = &mut *lock(&self.table);
                    table.entries.entry(id.clone()).and_modify(|entry| entry.alarm_at = None);
                    table.alarms.remove(&(at, id.clone()));
                    self.step_in(table, &id, Event::Alarm);
                }
                _ => {
                    let left = next.map_or(u64::MAX, |(at, _)| at.saturating_sub(now_ms()));
                    let pause = Duration::from_millis(left.min(LONGEST_SLEEP_MS));
                    _ = timeout(pause, self.alarm_set.notified()).await;
                }
            }
        }
    }
}
