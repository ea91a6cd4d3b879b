//! The commands that still have a process, finished or not: whose each is, and how to end them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bridge_wire::ids::CommandId;
use bridge_wire::runner::Stop;
use rustix::process::Signal;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::command::{Command, Inbox};
use crate::lock::lock;
use crate::process::{Pool, tree};

/// How long a stop waits for the supervisors after their KILL is due, before it kills them too.
const SUPERVISOR_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Owner {
    Holder(u64),
    Nobody,
    /// The login profiles or the set-up script. Every holder's commands rely on what those start.
    Lease,
}

impl Owner {
    fn is_ended_by(self, stop: &Stop) -> bool {
        match (stop.holder, self) {
            (None, _) => true,
            (Some(stopped), Self::Holder(holder)) => stopped == holder,
            (Some(_), Self::Nobody) => !stop.spare_unowned,
            (Some(_), Self::Lease) => false,
        }
    }
}

#[derive(Default)]
pub struct Alive {
    commands: watch::Sender<HashMap<CommandId, (Owner, Arc<Inbox>)>>,
    /// Whether a supervisor has died, so that there may be processes that none watches.
    strays: AtomicBool,
    /// Each lasts as long as its request does.
    stops: Mutex<Vec<Weak<Stop>>>,
}

impl Alive {
    pub fn insert(&self, command: &Command, owner: Owner) {
        let entry = (owner, command.inbox.clone());
        self.commands.send_modify(|all| _ = all.insert(command.id.clone(), entry));
    }

    /// `watched` says that its supervisor saw its last process end.
    pub fn remove(&self, id: &CommandId, watched: bool) {
        self.strays.fetch_or(!watched, Relaxed);
        self.commands.send_modify(|all| _ = all.remove(id));
    }

    /// Whether no command has left any process.
    pub fn is_empty(&self) -> bool {
        self.commands.borrow().is_empty() && !self.strays.load(Relaxed)
    }

    pub fn inbox(&self, id: &CommandId) -> Option<Arc<Inbox>> {
        self.commands.borrow().get(id).map(|(_, inbox)| inbox.clone())
    }

    /// Whether a command of this owner's that started now would spoil the proof of a stop.
    pub fn is_stopping(&self, owner: Owner) -> bool {
        let mut stops = lock(&self.stops);
        stops.retain(|stop| stop.strong_count() > 0);
        stops.iter().filter_map(Weak::upgrade).any(|stop| owner.is_ended_by(&stop))
    }

    /// Ends the commands that `stop` names, and returns once all that they started is gone.
    pub async fn stop(&self, pool: &Pool, stop: Stop, grace: Duration) {
        let stop = Arc::new(stop);
        lock(&self.stops).push(Arc::downgrade(&stop));
        for (owner, inbox) in self.commands.borrow().values() {
            if owner.is_ended_by(&stop) {
                inbox.cancel(grace);
            }
        }
        let ended = timeout(grace + SUPERVISOR_LIMIT, self.until_ended(&stop)).await.is_ok();
        if !ended || self.strays.load(Relaxed) {
            while self.kill_rest(pool, &stop).await {
                sleep(Duration::from_millis(10)).await;
            }
            self.strays.store(false, Relaxed);
            self.until_ended(&stop).await;
        }
    }

    /// Kills what is left of the commands that `stop` names, with no help from their supervisors,
    /// and whatever has lost its supervisor. Returns whether there was anything.
    async fn kill_rest(&self, pool: &Pool, stop: &Stop) -> bool {
        if stop.holder.is_none() {
            tree::signal(&[Signal::KILL], |_| false);
            return tree::reap(|_, _| ());
        }
        pool.kill_all_but(|| {
            let commands = self.commands.borrow();
            let spared = commands.values().filter(|(owner, _)| !owner.is_ended_by(stop));
            spared.filter_map(|(_, inbox)| inbox.supervisor.get().copied()).collect()
        })
        .await
    }

    async fn until_ended(&self, stop: &Stop) {
        let mut commands = self.commands.subscribe();
        _ = commands.wait_for(|all| !all.values().any(|(owner, _)| owner.is_ended_by(stop))).await;
    }
}
