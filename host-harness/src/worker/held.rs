//! The leases that this worker renews, and the config that each was last used with.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use host_harness::{Environment, Grant, Lease, Renewal};
use serde_json::Value;

/// A lease that is renewed for as long as this exists. A call keeps one until it returns.
pub struct Hold {
    pub lease: Lease,
    renewal: Renewal,
}

impl Hold {
    /// The one that the lease was last used with.
    pub fn environment(&self) -> Environment {
        self.renewal.environment()
    }
}

/// The environment's id and the lease's.
type Key = (String, String);

#[derive(Default)]
pub struct Held(Mutex<HashMap<Key, Arc<Hold>>>);

impl Held {
    /// Starts renewing a lease that has just been acquired or resumed.
    pub fn grant(&self, environment: &Environment, grant: &Grant) {
        if let Some(first_in_ms) = grant.renew_in_ms {
            self.insert(environment, &grant.lease, first_in_ms);
        }
    }

    /// Notes that the host is using a lease. One that an earlier worker acquired is renewed at
    /// once, since nobody knows when that was last done.
    pub fn take_up(&self, environment: &Environment, lease: &Lease) -> Arc<Hold> {
        let Some(known) = self.get(&environment.scope().environment_id, &lease.id) else {
            return self.insert(environment, lease, 0);
        };
        known.renewal.switch_to(environment);
        known
    }

    /// For the calls that carry no config.
    pub fn get(&self, environment_id: &str, lease_id: &str) -> Option<Arc<Hold>> {
        self.holds()
            .get(&(environment_id.into(), lease_id.into()))
            .filter(|hold| !hold.renewal.is_over())
            .cloned()
    }

    /// Stops renewing this lease, and not a successor with the same id.
    pub fn remove(&self, environment: &Environment, lease: &Lease) {
        let (mut holds, key) = (self.holds(), key(environment, &lease.id));
        let held = holds.get(&key).and_then(|hold| generation(&hold.lease));
        if held.zip(generation(lease)).is_none_or(|(held, named)| held == named) {
            holds.remove(&key);
        }
    }

    fn insert(&self, environment: &Environment, lease: &Lease, first_in_ms: u64) -> Arc<Hold> {
        let renewal = Renewal::start(environment.clone(), lease.clone(), first_in_ms);
        let hold = Arc::new(Hold { lease: lease.clone(), renewal });
        let mut holds = self.holds();
        holds.retain(|_, hold| !hold.renewal.is_over());
        holds.insert(key(environment, &lease.id), hold.clone());
        hold
    }

    fn holds(&self) -> MutexGuard<'_, HashMap<Key, Arc<Hold>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The host adds keys of its own to metadata, so two copies of one lease can't be compared whole.
fn generation(lease: &Lease) -> Option<Value> {
    let mut metadata: Value = serde_json::from_str(&lease.metadata).ok()?;
    metadata.pointer_mut("/bridgeLease/generation").map(Value::take)
}

fn key(environment: &Environment, lease_id: &str) -> Key {
    (environment.scope().environment_id.clone(), lease_id.into())
}
