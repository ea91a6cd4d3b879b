//! The handle on one sandbox.

use std::path::Path;

use bridge_transfer::{HeldRecord, Plan, Pulled, Unpulled};
use host_runtime::{
    Command, Environment, Grant, Lease, LeaseRequest, Output, Purpose, Result, SLOW_CALL, Snapshot,
};

use crate::git::{self, Channel, Fetched, KeptBranch, Outgoing, Patch, Repository};
use crate::renewal::Renewal;
use crate::snapshot_record::SnapshotRecord;
use crate::work;
use crate::workspace::Workspace;

/// A leased sandbox, whose hold is renewed for as long as this exists.
///
/// It never destroys the only copy of someone's work. [`close`](Self::close) saves that first, and a
/// sandbox whose handle is dropped, or whose process is killed, goes to sleep. Files can be moved and
/// saved only if the environment [has a state folder](Environment::with_state_folder).
pub struct Sandbox {
    environment: Environment,
    grant: Grant,
    renewal: Option<Renewal>,
}

impl Sandbox {
    /// Starts a new sandbox, or joins the reusable one that the request and the config name.
    pub async fn open(environment: &Environment, request: &LeaseRequest) -> Result<Self> {
        let notes_files = environment.state_folder().is_some()
            && environment.assess(request).await?.starts_with_files;
        let records = match notes_files {
            true => SnapshotRecord::all(environment).await.unwrap_or_default(),
            false => Vec::new(),
        };
        let sandbox = Self::granted(environment, environment.acquire(request).await?);
        if notes_files
            && sandbox.lease().metadata_json()["resumedLease"] != true
            && let Ok(view) = environment.show(sandbox.id()).await
        {
            // Without a record, a pull deletes and replaces nothing.
            _ = SnapshotRecord::pass_on(environment, &records, &view).await;
            // If this fails, the files are only saved once more than they need be.
            _ = work::note_copied(environment, &view).await;
        }
        Ok(sandbox)
    }

    /// Takes a lease up again, and wakes it.
    pub async fn resume(
        environment: &Environment,
        lease: &Lease,
        request: &LeaseRequest,
    ) -> Result<Self> {
        Ok(Self::granted(environment, environment.resume(lease, request).await?))
    }

    /// For a lease that this process does not hold, such as one from [`Environment::find`].
    pub fn of(environment: &Environment, lease: Lease) -> Self {
        Self::granted(environment, Grant { lease, expires_at: None, renew_in_ms: None })
    }

    /// For a lease that was acquired some other way. It is renewed as the grant says.
    pub fn granted(environment: &Environment, grant: Grant) -> Self {
        let renew = |in_ms| Renewal::start(environment.clone(), grant.lease.clone(), in_ms);
        Self { environment: environment.clone(), renewal: grant.renew_in_ms.map(renew), grant }
    }

    /// With [`lease`](Self::lease), this reaches whatever has no method here.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn lease(&self) -> &Lease {
        &self.grant.lease
    }

    pub fn id(&self) -> &str {
        &self.grant.lease.id
    }

    pub fn renewal(&self) -> Option<&Renewal> {
        self.renewal.as_ref()
    }

    /// Runs a command to its end, with no input, and collects its output.
    pub async fn run(&self, command: &Command) -> Result<Output> {
        self.environment.output(self.lease(), command, b"").await
    }

    /// Any command would wake it, but the wait would then count against that command's timeout.
    pub async fn wake(&self) -> Result<()> {
        let nothing = Command {
            control_traffic: true,
            timeout_ms: Some(SLOW_CALL.as_millis() as u64),
            ..Command::shell(":")
        };
        self.run(&nothing).await.map(drop)
    }

    /// Wakes it, and replaces a budget that may be spent, so that its work can be fetched. That is
    /// done for no holder, so this one's hold stays as it is.
    pub async fn wake_for_fetching(&self) -> Result<()> {
        let request = LeaseRequest { purpose: Purpose::Fetch, ..LeaseRequest::by_hand("fetch") };
        self.environment.resume(&self.environment.find(self.id()).await?, &request).await.map(drop)
    }

    /// The files, for work that needs more than the methods here: progress, stopping, copies.
    pub fn workspace(&self) -> Result<Workspace> {
        Workspace::of(&self.environment, self.lease())
    }

    /// Makes the workspace a copy of what git lists in `folder`. `warn` hears of work that was
    /// never pulled, and of where it is saved, before it is overwritten.
    pub async fn sync(
        &self,
        folder: &Path,
        warn: impl FnMut(Unpulled) + Send + 'static,
    ) -> Result<Plan> {
        self.workspace()?.sync(folder, warn).await
    }

    /// What a pull of everything would change.
    pub async fn diff(&self) -> Result<Patch> {
        Patch::of(&self.workspace()?).await
    }

    /// Merges the changes under these paths and globs into `folder`.
    pub async fn pull(&self, folder: &Path, paths: &[impl AsRef<Path>]) -> Result<Pulled> {
        self.workspace()?.pull(folder, &Workspace::select(paths)?).await
    }

    /// The way to git in the sandbox, for work that may have to be stopped.
    pub fn git(&self) -> Channel<'_> {
        Channel::new(&self.environment, self.lease())
    }

    /// Gives the workspace the branch, history and index of the repository that was synced.
    pub async fn send_history(&self, folder: &Path) -> Result<Vec<KeptBranch>> {
        Outgoing::prepare(folder).await?.send(&self.git()).await
    }

    /// Brings the sandbox's commits to `refs/sandbox/LEASE/`.
    pub async fn fetch(&self, repository: Repository) -> Result<Vec<Fetched>> {
        git::fetch(&self.git(), repository).await
    }

    /// Makes `count` sandboxes with this one's files and its record of syncs, or none at all.
    /// If the request has a name, one fork is called that, and several `NAME-1`, `NAME-2` and so on.
    pub async fn fork(&self, request: &LeaseRequest, count: u32) -> Result<Vec<Self>> {
        let record = self.hold_record().await?;
        let grants = self.environment.fork(self.lease(), request, count).await?;
        let forks =
            Vec::from_iter(grants.into_iter().map(|it| Self::granted(&self.environment, it)));
        let Some(record) = record else { return Ok(forks) };
        if let Err(error) = forks.iter().try_for_each(|fork| fork.workspace()?.inherit(&record)) {
            for fork in &forks {
                _ = self.environment.destroy(fork.lease()).await;
            }
            return Err(error);
        }
        Ok(forks)
    }

    /// Saves its files under a name, with its record of syncs. A lease that is opened from the
    /// snapshot with the same state folder inherits that; [`delete_snapshot`](crate::delete_snapshot)
    /// deletes both.
    pub async fn snapshot(&self, name: &str) -> Result<Snapshot> {
        let record = self.hold_record().await?;
        let snapshot = self.environment.create_snapshot(self.lease(), name).await?;
        let kept = SnapshotRecord::of(&self.environment, &snapshot);
        if let Err(error) = record.iter().try_for_each(|record| kept.keep(self.lease(), record)) {
            _ = self.environment.delete_snapshot(name).await;
            _ = kept.forget();
            return Err(error);
        }
        Ok(snapshot)
    }

    async fn hold_record(&self) -> Result<Option<HeldRecord>> {
        match self.workspace() {
            Ok(workspace) => workspace.hold_record().await,
            Err(_) => Ok(None),
        }
    }

    /// Notes that all that the workspace has now has a copy elsewhere, and need not be saved.
    pub async fn note_copied(&self) -> Result<()> {
        work::note_copied(&self.environment, &self.environment.show(self.id()).await?).await
    }
}
