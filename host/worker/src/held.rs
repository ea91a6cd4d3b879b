//! The holds that this worker renews, one for each run, and the config that each was last used with.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use bridge_runner::lock;
use host_sandbox::{Environment, Grant, Lease, Provider, Renewal, Result, Sandbox};

/// How many holds are remembered as given up.
const GIVEN_UP: usize = 4096;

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
    /// A call keeps this until it returns, and so keeps it renewed.
    sandbox: Arc<Sandbox>,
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

    /// Keeps a sandbox that has just been opened or resumed, if it is renewed.
    pub async fn keep(&self, environment: &Environment, sandbox: Sandbox) -> Result<()> {
        let key = self.key(environment, sandbox.lease()).await?;
        if let Some((key, renewal)) = key.zip(sandbox.renewal()) {
            renewal.switch_to(environment);
            let mut records = self.records();
            records.given_up.retain(|other| *other != key);
            records.insert(key, sandbox);
        }
        Ok(())
    }

    /// Notes that the host is using a lease. One that an earlier worker acquired is renewed at
    /// once, since nobody knows when that was last done. One that was given up stays so.
    pub async fn take_up(
        &self,
        environment: &Environment,
        lease: &Lease,
    ) -> Result<Option<Arc<Sandbox>>> {
        let Some(key) = self.key(environment, lease).await? else { return Ok(None) };
        let mut records = self.records();
        if let Some(entry) = records.entries.iter_mut().find(|entry| entry.key == key) {
            entry.metadata.clone_from(&lease.metadata);
            entry.sandbox.renewal().inspect(|renewal| renewal.switch_to(environment));
            return Ok(Some(entry.sandbox.clone()));
        }
        if records.given_up.contains(&key) {
            return Ok(None);
        }
        let grant = Grant { lease: lease.clone(), expires_at: None, renew_in_ms: Some(0) };
        Ok(Some(records.insert(key, Sandbox::granted(environment, grant))))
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

    /// Every run's hold on a lease, with the environment that it was last used with, for the calls
    /// that carry no config and no metadata.
    pub fn on_lease(&self, environment_id: &str, lease_id: &str) -> Vec<(Environment, Lease)> {
        let hold =
            |it: &Entry| Some((it.sandbox.renewal()?.environment(), it.sandbox.lease().clone()));
        self.records().on_lease(environment_id, lease_id).filter_map(hold).collect()
    }

    /// The plugin's name for the run's hold; none on a bridge that has no holds.
    pub async fn holder(&self, environment: &Environment, lease: &Lease) -> Result<Option<String>> {
        Ok(self.key(environment, lease).await?.map(|key| key.holder))
    }

    async fn key(&self, environment: &Environment, lease: &Lease) -> Result<Option<Key>> {
        let environment_id = environment.scope.environment_id.clone();
        let known = self
            .records()
            .on_lease(&environment_id, &lease.id)
            .find(|entry| entry.metadata == lease.metadata)
            .map(|entry| entry.key.holder.clone());
        let holder = if known.is_some() { known } else { self.provider.holder(lease).await? };
        Ok(holder.map(|holder| Key { environment_id, lease_id: lease.id.clone(), holder }))
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        let mut records = lock(&self.records);
        records.entries.retain(|entry| !entry.sandbox.renewal().is_none_or(Renewal::is_over));
        records
    }
}

impl Records {
    fn on_lease(&self, environment_id: &str, lease_id: &str) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |Entry { key, .. }| {
            key.lease_id == lease_id && key.environment_id == environment_id
        })
    }

    fn insert(&mut self, key: Key, sandbox: Sandbox) -> Arc<Sandbox> {
        let metadata = sandbox.lease().metadata.clone();
        let sandbox = Arc::new(sandbox);
        self.entries.retain(|entry| entry.key != key);
        self.entries.push(Entry { key, metadata, sandbox: sandbox.clone() });
        sandbox
    }
}
