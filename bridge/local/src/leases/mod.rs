//! The register joined to the disk and to real sandboxes.
//!
//! A request only changes the register and waits. Each lease's own task does the starting and the
//! ending, so a client that hangs up leaves nothing half done.

mod requests;
mod tend;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::{Arc, Mutex};

use bridge_runner::lock;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Acquire, BridgeInfo, Lease, LeaseState, Limits, capability};
use bridge_wire::spec::{Network, Spec};
pub use requests::Conditions;
use tokio::sync::Notify;

use crate::register::{Record, Register, TRUST_MS};
use crate::sandbox::{Expiry, Launcher, Sandbox, now_ms};
use crate::store::Store;
use crate::tasks::Tasks;

pub struct Leases {
    pub store: Store,
    pub launcher: Launcher,
    pub tasks: Tasks,
    limits: Limits,
    state: Mutex<State>,
    /// Wakes all who wait for a change in the register.
    changed: Notify,
}

struct State {
    register: Register,
    sandboxes: HashMap<LeaseId, Arc<Sandbox>>,
    /// Entries that a full disk has kept from being written; tried again with each change.
    unsaved: BTreeSet<LeaseId>,
    /// Why the end of a lease is not confirmed yet.
    troubles: HashMap<LeaseId, String>,
}

impl Leases {
    /// Runs `change` on the register with the time, and makes what it changed last.
    fn update<T>(&self, change: impl FnOnce(&mut Register, u64) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state.register, now_ms());
        let changed = state.register.take_changed();
        if !changed.is_empty() {
            changed.iter().for_each(|id| self.publish(&state, id));
            state.unsaved.extend(changed);
            self.flush(&mut state);
            self.changed.notify_waiters();
        }
        result
    }

    fn flush(&self, State { register, unsaved, .. }: &mut State) {
        unsaved.retain(|id| self.store.save(id, register.entry(id)).is_err());
    }

    /// Fails unless the id's entry is on disk as it stands.
    fn ensure_saved(&self, id: &LeaseId) -> io::Result<()> {
        let state = lock(&self.state);
        if state.unsaved.contains(id) {
            self.store.save(id, state.register.entry(id))
        } else {
            Ok(())
        }
    }

    /// Tells a running lease's keeper when to end it, should no bridge be there to.
    fn publish(&self, state: &State, id: &LeaseId) {
        let running = state.register.get(id).filter(|lease| lease.state == LeaseState::Running);
        if let (Some(lease), Some(sandbox)) = (running, state.sandboxes.get(id)) {
            let expiry = self.expiry(lease);
            if sandbox.expiry.read().ok() != Some(expiry) {
                let _ = sandbox.expiry.write(expiry);
            }
        }
    }

    fn expiry(&self, lease: &Record) -> Expiry {
        let idle_ms = lease.idle_limit(&self.limits).unwrap_or(u64::MAX);
        let distrusted_at = lease.last_heard_at.saturating_add(TRUST_MS).saturating_add(idle_ms);
        Expiry {
            ends_at: lease.expires_at.unwrap_or(u64::MAX).min(distrusted_at),
            held_until: lease.held_until.unwrap_or(u64::MAX),
            active_at: lease.last_active_at,
            idle_ms,
        }
    }

    pub fn read<T>(&self, look: impl FnOnce(&Register) -> T) -> T {
        look(&lock(&self.state).register)
    }

    /// Waits until the register satisfies `holds`.
    async fn until(&self, holds: impl Fn(&Register) -> bool) {
        loop {
            let changed = self.changed.notified();
            if self.read(&holds) {
                return;
            }
            changed.await;
        }
    }

    pub fn live_count(&self) -> usize {
        self.read(|register| register.live().count())
    }

    /// Saves what is left to save, and forgets what is too old.
    pub fn tidy(&self) {
        self.update(Register::forget_old);
        self.flush(&mut lock(&self.state));
    }

    /// Destroys every lease, and waits for that.
    pub async fn destroy_all(&self) {
        self.update(|register, now| {
            let live: Vec<_> =
                register.live().map(|(id, it)| (id.clone(), it.generation.clone())).collect();
            live.iter().for_each(|(id, generation)| register.destroy(id, generation, now));
        });
        self.until(|register| register.live().next().is_none()).await;
    }

    pub fn info(&self) -> BridgeInfo {
        self.info_for(self.launcher.isolation())
    }

    fn info_for(&self, isolation: &str) -> BridgeInfo {
        let capabilities = [capability::TERMINAL, capability::TRANSFER]
            .into_iter()
            .chain(self.launcher.capabilities());
        BridgeInfo {
            kind: "local".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            isolation: isolation.into(),
            capabilities: capabilities.map(String::from).collect(),
            limits: self.limits,
        }
    }

    fn spec(&self, wish: &Acquire) -> Spec {
        let usual =
            if wish.internet { self.launcher.usual_network(&wish.spec) } else { Network::None };
        Spec { network: wish.spec.network.or(Some(usual)), ..wish.spec.clone() }
    }

    /// A lease as clients see it. One that an earlier bridge started keeps the isolation it had.
    fn view(&self, id: &LeaseId, lease: &Record) -> Lease {
        let isolated = lock(&self.state).sandboxes.get(id).map(|sandbox| sandbox.isolation.clone());
        lease.view(id, isolated.map_or_else(|| self.info(), |it| self.info_for(&it)), now_ms())
    }
}
