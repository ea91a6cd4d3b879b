//! The holds that this worker renews, one for each run, and the config that each was last used with.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use host_harness::{Environment, Grant, Lease, Provider, Renewal, Result};

/// How many holds are remembered as given up.
const GIVEN_UP: usize = 4096;

/// One run's hold, which is renewed for as long as this exists. A call keeps one until it returns.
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

#[derive(PartialEq)]
struct Key {
    environment_id: String,
    lease_id: String,
    /// The plugin's name for the hold.
    holder: String,
}

struct Entry {
    key: Key,
    /// The metadata that last named it, which saves asking the plugin at every command.
    metadata: String,
    hold: Arc<Hold>,
}

#[derive(Default)]
struct Records {
    entries: Vec<Entry>,
    given_up: VecDeque<Key>,
}

pub struct Held {
    provider: Provider,
    records: Mutex<Records>,
}

impl Held {
    pub fn new(provider: Provider) -> Self {
        Self { provider, records: Mutex::default() }
    }

    /// Starts renewing a lease that has just been acquired or resumed.
    pub async fn grant(&self, environment: &Environment, grant: &Grant) -> Result<()> {
        let key = self.key(environment, &grant.lease).await?;
        if let Some((key, first_in_ms)) = key.zip(grant.renew_in_ms) {
            let mut records = self.records();
            records.given_up.retain(|other| *other != key);
            records.insert(key, environment, &grant.lease, first_in_ms);
        }
        Ok(())
    }

    /// Notes that the host is using a lease. One that an earlier worker acquired is renewed at
    /// once, since nobody knows when that was last done. One that was given up stays so.
    pub async fn take_up(
        &self,
        environment: &Environment,
        lease: &Lease,
    ) -> Result<Option<Arc<Hold>>> {
        let Some(key) = self.key(environment, lease).await? else { return Ok(None) };
        let mut records = self.records();
        if let Some(entry) = records.entries.iter_mut().find(|entry| entry.key == key) {
            entry.metadata.clone_from(&lease.metadata);
            entry.hold.renewal.switch_to(environment);
            return Ok(Some(entry.hold.clone()));
        }
        Ok((!records.given_up.contains(&key)).then(|| records.insert(key, environment, lease, 0)))
    }

    /// Stops renewing this run's hold, and no other run's.
    pub async fn give_up(&self, environment: &Environment, lease: &Lease) -> Result<()> {
        if let Some(key) = self.key(environment, lease).await? {
            let mut records = self.records();
            records.entries.retain(|entry| entry.key != key);
            records.given_up.push_front(key);
            records.given_up.truncate(GIVEN_UP);
        }
        Ok(())
    }

    /// Every run's hold on a lease, for the calls that carry no config and no metadata.
    pub fn on_lease(&self, environment_id: &str, lease_id: &str) -> Vec<Arc<Hold>> {
        self.records().on_lease(environment_id, lease_id).map(|it| it.hold.clone()).collect()
    }

    /// The plugin's name for the run's hold; none on a bridge that has no holds.
    pub async fn holder(&self, environment: &Environment, lease: &Lease) -> Result<Option<String>> {
        Ok(self.key(environment, lease).await?.map(|key| key.holder))
    }

    async fn key(&self, environment: &Environment, lease: &Lease) -> Result<Option<Key>> {
        let environment_id = environment.scope().environment_id.clone();
        let known = self
            .records()
            .on_lease(&environment_id, &lease.id)
            .find(|entry| entry.metadata == lease.metadata)
            .map(|entry| entry.key.holder.clone());
        let holder = if known.is_some() { known } else { self.provider.holder(lease).await? };
        Ok(holder.map(|holder| Key { environment_id, lease_id: lease.id.clone(), holder }))
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        records.entries.retain(|entry| !entry.hold.renewal.is_over());
        records
    }
}

impl Records {
    fn on_lease(&self, environment_id: &str, lease_id: &str) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |Entry { key, .. }| {
            key.lease_id == lease_id && key.environment_id == environment_id
        })
    }

    fn insert(
        &mut self,
        key: Key,
        environment: &Environment,
        lease: &Lease,
        first_in_ms: u64,
    ) -> Arc<Hold> {
        let renewal = Renewal::start(environment.clone(), lease.clone(), first_in_ms);
        let hold = Arc::new(Hold { lease: lease.clone(), renewal });
        self.entries.retain(|entry| entry.key != key);
        self.entries.push(Entry { key, metadata: lease.metadata.clone(), hold: hold.clone() });
        hold
    }
}
