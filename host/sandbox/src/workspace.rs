//! A lease's workspace, for a person's files: sync, review, pull and copy, with nothing lost.

use std::cell::Cell;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bridge_transfer::{
    HeldRecord, IN_A_FOLDER, Mapping, Plan, Progress, Pulled, Rescued, Selection, Totals, Undone,
    Unpulled, WorkRules,
};
use bridge_wire::command::MAX_TIMEOUT_MS;
use host_runtime::{
    Connection, Environment, Errand, Error, ErrorKind, Lease, Mount, Result, Watcher,
};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::random;

/// The part of the state folder that transfers use.
pub(crate) const RECORDS: &str = "sync";
const UNDO_MARK: &str = "undo-mark";
pub(crate) const STAND_IN: &str = "files";

/// `docs/files.md` has the rules. Work that is dropped stops, and cleans up in the background.
#[derive(Clone)]
pub struct Workspace {
    environment: Environment,
    lease: Lease,
    state: PathBuf,
    /// Holds the record in place of the state folder, if that need not outlast this.
    temporary: Option<Arc<TempDir>>,
    /// Has the files in place of the sandbox.
    stand_in: Option<Arc<TempDir>>,
    errand: Errand,
    keeps_contents: bool,
    watcher: Watcher,
    stopped: CancellationToken,
}

impl Workspace {
    /// What was sent and pulled is recorded in the folder `state`, where later processes find it.
    pub fn new(environment: &Environment, lease: &Lease, state: &Path) -> Self {
        Self {
            environment: environment.clone().limited_to(Duration::from_millis(MAX_TIMEOUT_MS)),
            lease: lease.clone(),
            state: state.into(),
            temporary: None,
            stand_in: None,
            errand: Errand::Transfer,
            keeps_contents: true,
            watcher: Arc::new(|_| {}),
            stopped: CancellationToken::new(),
        }
    }

    /// The same, in the environment's state folder.
    pub fn of(environment: &Environment, lease: &Lease) -> Result<Self> {
        Ok(Self::new(environment, lease, &state_folder(environment)?.join(RECORDS)))
    }

    /// One for copies, whose record goes when it does. The environment's state folder then only
    /// remembers the links and results that were pulled, if it can be written.
    pub fn temporary(environment: &Environment, lease: &Lease) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("host-harness-sync-").tempdir().map_err(|cause| {
                Error::other(
                    "transfer_failed",
                    format!("no temporary folder could be made: {cause}"),
                )
                .with_hint("set TMPDIR to a folder that can be written")
            })?;
        let state = environment.state_folder().map(|state| state.join(RECORDS));
        let state = state.filter(|state| can_write_in(state)).unwrap_or(folder.path().into());
        let workspace = Self::new(environment, lease, &state).without_contents();
        Ok(Self { temporary: Some(Arc::new(folder)), ..workspace })
    }

    /// Keeps no copy of what a sync sends, which is quicker. A diff then needs the synced folder to
    /// have each changed file as it was.
    pub fn without_contents(self) -> Self {
        Self { keeps_contents: false, ..self }
    }

    /// One whose files are in `folder/`[`STAND_IN`], on this machine.
    pub(crate) fn standing_in(self, folder: TempDir) -> Self {
        Self { stand_in: Some(folder.into()), ..self }
    }

    pub(crate) fn for_errand(self, errand: Errand) -> Self {
        Self { errand, ..self }
    }

    pub fn on_progress(self, watcher: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { watcher: Arc::new(watcher), ..self }
    }

    /// Makes all work of this and its clones fail, once it has cleaned up at both ends.
    pub fn stop(&self) {
        self.stopped.cancel();
    }

    /// Makes the workspace a copy of what git lists in `folder`. `warn` hears of work that was
    /// never pulled, before it is overwritten.
    pub async fn sync(
        &self,
        folder: &Path,
        mut warn: impl FnMut(Unpulled) + Send + 'static,
    ) -> Result<Plan> {
        self.refuse_writable_mounts().await?;
        let folder = folder.to_owned();
        self.run(move |workspace| workspace.sync(&folder, &mut warn)).await
    }

    /// Sends what has changed in `folder`, and leaves the sandbox's own changes. If the two clash, it
    /// fails and changes nothing. With nothing sent before, it is a [`sync`](Self::sync).
    pub async fn merge(
        &self,
        folder: &Path,
        mut warn: impl FnMut(Unpulled) + Send + 'static,
    ) -> Result<Plan> {
        self.refuse_writable_mounts().await?;
        let folder = folder.to_owned();
        self.run(move |workspace| workspace.merge(&folder, &mut warn)).await
    }

    /// Merges each edit as it is saved, until this is dropped. `tell` hears how each merge went.
    pub async fn follow(
        &self,
        folder: &Path,
        mut tell: impl FnMut(Result<Plan>) + Send + 'static,
    ) -> Result<()> {
        self.refuse_writable_mounts().await?;
        let folder = folder.to_owned();
        self.run(move |it| it.follow(&folder, &mut |plan| tell(plan.map_err(Into::into)))).await
    }

    /// A sync deletes from the workspace what its source lacks. Through a writable mount, those would
    /// be this machine's own files.
    async fn refuse_writable_mounts(&self) -> Result<()> {
        let mounts = match self.environment.show(&self.lease.id).await {
            Err(error) if error.kind == ErrorKind::Unsupported => Vec::new(),
            view => view?.spec.mounts,
        };
        let workspace = self.lease.remote_cwd().unwrap_or_default();
        match mounts.iter().find(|mount| mount.writable && overlaps(mount, &workspace)) {
            None => Ok(()),
            Some(Mount { host, inside, .. }) => Err(Error::refusal(
                format!(
                    "a sync could delete files in {host}, which is mounted writable at {inside}"
                ),
                format!("mount it outside the workspace, {workspace}, or leave out --sync"),
            )),
        }
    }

    /// What [`sync`](Self::sync) would do.
    pub async fn plan(&self, folder: &Path) -> Result<Plan> {
        let folder = folder.to_owned();
        self.run(move |workspace| workspace.plan(&folder)).await
    }

    /// What a sync would do in a new sandbox. It blocks while it reads the folder.
    pub fn plan_for_empty(folder: &Path) -> Result<Plan> {
        Ok(bridge_transfer::plan_for_empty(folder)?)
    }

    /// Reads the paths and globs of a pull.
    pub fn select(patterns: &[impl AsRef<Path>]) -> Result<Selection> {
        Selection::new(patterns).map_err(|error| Error::refusal(error.message(), error.hint()))
    }

    /// Merges the sandbox's changes into `folder`. A clash is no error, but part of the result.
    pub async fn pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        let folder = folder.to_owned();
        let selection = selection.clone();
        self.run(move |workspace| workspace.pull(&folder, &selection)).await
    }

    /// What [`pull`](Self::pull) would do.
    pub async fn plan_pull(&self, folder: &Path, selection: &Selection) -> Result<Pulled> {
        let folder = folder.to_owned();
        let selection = selection.clone();
        self.run(move |workspace| workspace.plan_pull(&folder, &selection)).await
    }

    /// Takes `folder` for the one that was synced, which has been moved there.
    pub async fn follow_folder(&self, folder: &Path) -> Result<()> {
        let folder = folder.to_owned();
        self.run(move |workspace| workspace.follow_folder(&folder)).await
    }

    /// Takes back the last pull into `folder`, which must have been from this sandbox.
    pub async fn undo_pull(&self, folder: &Path) -> Result<Undone> {
        let folder = folder.to_owned();
        self.run(move |it| bridge_transfer::undo_pull(it.state, &folder, Some(it.place))).await
    }

    /// The same, from whichever sandbox it was, for `folder` or the nearest one above it that was
    /// pulled into. `state` is the state folder. It blocks while it works.
    pub fn undo_any_pull(state: &Path, folder: &Path) -> Result<Undone> {
        Ok(bridge_transfer::undo_pull(&state.join(RECORDS), folder, None)?)
    }

    /// Has what the folder takes of the commits at the ref `head` count as common to both sides.
    pub(crate) async fn note_fetched(&self, folder: &Path, head: String) -> Result<()> {
        let folder = folder.to_owned();
        self.run(move |workspace| workspace.note_fetched(&folder, &head)).await
    }

    /// Changes with each undo, which also takes the workspace's `.git` back.
    pub fn undo_mark(&self) -> String {
        std::fs::read_to_string(self.place().join(UNDO_MARK)).unwrap_or_default()
    }

    pub(crate) fn change_undo_mark(&self) -> Result<()> {
        // With no record, nobody reads it.
        _ = std::fs::write(self.place().join(UNDO_MARK), random::hex::<8>()?);
        Ok(())
    }

    /// Writes what a pull would change into `scratch/old` and `scratch/new`.
    pub(crate) async fn changes(&self, scratch: &Path, selection: &Selection) -> Result<Pulled> {
        let scratch = scratch.to_owned();
        let selection = selection.clone();
        self.run(move |workspace| workspace.changes(&scratch, &selection)).await
    }

    /// The same for how `other` differs from this one.
    pub(crate) async fn compare(
        &self,
        other: &Self,
        scratch: &Path,
        selection: &Selection,
    ) -> Result<Pulled> {
        let other = other.clone();
        let scratch = scratch.to_owned();
        let selection = selection.clone();
        self.run(move |ours| {
            let sandbox = &other.connect(other.stopped.clone());
            let theirs = bridge_transfer::Workspace { sandbox, place: &other.place(), ..*ours };
            ours.compare(&theirs, &scratch, &selection)
        })
        .await
    }

    /// The same for the changes that were never pulled.
    pub(crate) async fn rescue(
        &self,
        scratch: &Path,
        rules: WorkRules,
        trusts_copy: bool,
    ) -> Result<Rescued> {
        let scratch = scratch.to_owned();
        self.run(move |workspace| workspace.rescue(&scratch, &rules, trusts_copy)).await
    }

    pub(crate) async fn note_copied(&self, rules: WorkRules) -> Result<()> {
        self.run(move |workspace| workspace.note_copied(&rules)).await
    }

    /// A folder beside the record. If this process is killed, it goes with the kept contents.
    pub(crate) fn scratch(&self) -> io::Result<TempDir> {
        private_folder(&self.place())?;
        tempfile::tempdir_in(self.place())
    }

    /// The real path of the folder that was last synced, if any was.
    pub async fn folder(&self) -> Result<Option<PathBuf>> {
        self.run(|workspace| workspace.folder()).await
    }

    /// The record, if there is one. Hold it while the lease is forked, for the forks to inherit.
    pub(crate) async fn hold_record(&self) -> Result<Option<HeldRecord>> {
        self.run(|workspace| workspace.hold_record()).await
    }

    /// Takes over the record of the lease that this one is a new fork of.
    pub(crate) fn inherit(&self, record: &HeldRecord) -> Result<()> {
        Ok(record.copy_to(&self.place())?)
    }

    pub(crate) fn has_record(&self) -> bool {
        self.place().exists()
    }

    /// Deletes the record, once the lease has ended.
    pub(crate) fn forget(&self) -> Result<()> {
        Ok(bridge_transfer::Workspace::forget(&self.place())?)
    }

    /// Copies from this machine, as `cp -r` does.
    pub async fn copy_in(&self, mapping: Mapping) -> Result<Totals> {
        self.run(move |it| bridge_transfer::copy_in(it.sandbox, &mapping, it.state)).await
    }

    /// Copies to this machine, as `cp -r` does, but without any `.git` below the source.
    pub async fn copy_out(&self, mapping: Mapping) -> Result<Totals> {
        self.run(move |it| bridge_transfer::copy_out(it.sandbox, &mapping, it.state)).await
    }

    /// Copies to another sandbox, as `cp -r` does.
    pub async fn copy_to(&self, other: &Self, mapping: Mapping) -> Result<Totals> {
        let from = self.clone();
        let to = other.clone();
        let copied = self.on_thread(move |stop| {
            let from = from.connect(stop.clone());
            let to = to.connect(stop);
            bridge_transfer::copy_across(&from, &to, &mapping)
                .map_err(|error| explain(error, to.failure.take().or(from.failure.take())))
        });
        copied.await
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&bridge_transfer::Workspace) -> std::result::Result<T, bridge_transfer::Error>
        + Send
        + 'static,
    ) -> Result<T> {
        let this = self.clone();
        self.on_thread(move |stop| {
            let connection = this.connect(stop);
            let files = this.stand_in.as_ref().map(|folder| folder.path().join(STAND_IN));
            work(&bridge_transfer::Workspace {
                sandbox: if files.is_some() { IN_A_FOLDER } else { &connection },
                root: files.as_deref().unwrap_or(Path::new(".")),
                state: &this.state,
                place: &this.place(),
                keeps_contents: this.keeps_contents,
            })
            .map_err(|error| explain(error, connection.failure.take()))
        })
        .await
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stop = self.stopped.child_token();
        let _stops_when_dropped = stop.clone().drop_guard();
        let finished = tokio::task::spawn_blocking(move || work(stop)).await;
        finished.map_err(|cause| Error::other("transfer_failed", cause.to_string()))?
    }

    fn connect(&self, stop: CancellationToken) -> Connection {
        let Self { environment, lease, watcher, errand, .. } = self.clone();
        Connection {
            errand,
            environment,
            lease,
            runtime: Handle::current(),
            stop,
            watcher,
            failure: Cell::new(None),
        }
    }

    /// An id may be used again, for an empty sandbox. A pull from that against the old record
    /// would take every file for deleted, so the generation and the workspace are part of the key.
    fn place(&self) -> PathBuf {
        if let Some(folder) = &self.temporary {
            return folder.path().into();
        }
        let generation = self.lease.generation().unwrap_or(self.lease.metadata.clone());
        let workspace = &self.lease.metadata_json()["remoteCwd"];
        let key = format!("{} {generation} {workspace}", self.lease.id);
        bridge_transfer::Workspace::place_for(&self.state, key.as_bytes())
    }
}

pub fn state_folder(environment: &Environment) -> Result<&Path> {
    environment.state_folder().ok_or_else(|| {
        Error::refusal(
            "there is no folder to keep records of files in",
            "name one with --state-dir",
        )
    })
}

/// Whether a file can be written in the folder, which is made if need be.
pub fn can_write_in(folder: &Path) -> bool {
    let written =
        private_folder(folder).and_then(|()| tempfile::tempfile_in(folder)?.write_all(b"."));
    written.is_ok()
}

pub fn private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// When the streams broke, the plugin knows why.
fn explain(error: bridge_transfer::Error, plugins: Option<Error>) -> Error {
    plugins.filter(|_| error.is_stream_failure()).unwrap_or_else(|| error.into())
}

/// Whether the mount is in the workspace, or the workspace in the mount.
pub(crate) fn overlaps(mount: &Mount, workspace: &str) -> bool {
    Path::new(&mount.inside).starts_with(workspace)
        || Path::new(workspace).starts_with(&mount.inside)
}
