//! A runner's state.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::Recording;
use bridge_wire::ids::{CommandId, hex};
use bridge_wire::runner::{RunnerStatus, Stop};
use tokio::time::timeout;

use super::alive::Alive;
use super::gate::Gate;
use crate::command::{Command, Table, UsedIds, fingerprint};
use crate::history::History;
use crate::journal::Journal;
use crate::lock::lock;
use crate::login::{self, Login};
use crate::ports::Ports;
use crate::process::{Pool, cpu_ms};
use crate::random::random;
use crate::setup::Setup;
use crate::{folder, log};

/// How long a stop may take after its grace, before its sender is told to ask again.
const STOP_LIMIT: Duration = Duration::from_millis(2_500);

/// What the latest `POST /prepare` asked for.
#[derive(Default)]
pub struct Terms {
    pub env: BTreeMap<String, String>,
    pub lingers: bool,
}

pub struct Runner {
    pub key: String,
    pub boot_id: String,
    /// The folder that is the whole sandbox, where that has no `/` of its own.
    pub root: Option<PathBuf>,
    pub home: PathBuf,
    pub login: Login,
    pub pool: Pool,
    pub alive: Alive,
    pub terms: Mutex<Terms>,
    pub gate: Mutex<Gate>,
    pub ports: Ports,
    /// The set-up script, once it has been started.
    pub script: OnceLock<Arc<Command>>,
    pub recorded: Mutex<Option<(Recording, Arc<History>)>>,
    /// The running commands that will make a step, oldest first, each as its step will name it.
    pub running: Mutex<Vec<(CommandId, String, Instant)>>,
    /// The trouble with the history that the bridge last heard of.
    pub told_trouble: Mutex<Option<String>>,
    booted: Instant,
    closed: OnceLock<Instant>,
    table: Mutex<Table>,
    /// Neither of these two is looked for until a bridge asks for something that needs it.
    folder: OnceLock<PathBuf>,
    journal: Mutex<Option<Journal>>,
}

impl Runner {
    pub fn new(key: String, root: Option<PathBuf>) -> Self {
        Self {
            key,
            boot_id: hex(&random::<16>()),
            ports: Ports::new(root.is_some() || Setup::get().shares_network),
            login: Login::new(root.clone()),
            root,
            home: login::home(),
            pool: Pool::new(),
            alive: Alive::default(),
            terms: Mutex::default(),
            gate: Mutex::default(),
            script: OnceLock::new(),
            recorded: Mutex::default(),
            running: Mutex::default(),
            told_trouble: Mutex::default(),
            booted: Instant::now(),
            closed: OnceLock::new(),
            table: Mutex::default(),
            folder: OnceLock::new(),
            journal: Mutex::default(),
        }
    }

    pub fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }

    pub fn folder(&self) -> &Path {
        self.folder.get_or_init(|| folder::find(self.root.as_deref(), &self.home))
    }

    pub fn status(&self, with_ports: bool) -> RunnerStatus {
        let table = self.table();
        let now = Instant::now();
        let since = |then: Instant| (now - then).as_millis() as u64;
        let closed = self.closed.get().copied().filter(|_| lock(&self.terms).lingers);
        RunnerStatus {
            boot_id: self.boot_id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            idle_ms: since(table.last_ran(now).unwrap_or(self.booted)),
            commands: table.list(),
            cpu_ms: cpu_ms(),
            stopping_ms: closed.map(since),
            // The kernel takes longer over its table of sockets than a whole command does.
            ports: match with_ports && !self.alive.is_empty() {
                true => self.ports.listening(),
                false => Vec::new(),
            },
        }
    }

    /// Does `work` with the journal, which is read first if it has not been.
    pub fn with_journal<T>(
        &self,
        work: impl FnOnce(&mut Journal, &mut UsedIds) -> io::Result<T>,
    ) -> Result<T, ErrorBody> {
        let mut slot = lock(&self.journal);
        let opened = slot.take().map_or_else(|| Journal::open(self.folder()), Ok);
        opened.and_then(|it| work(slot.insert(it), &mut self.table().ids)).map_err(|error| {
            let folder = self.folder().display();
            let message = format!("the runner can't keep its journal in {folder}: {error}");
            let refusal = ErrorBody::new(ErrorCode::InternalError, message);
            match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    refusal.with_hint("free some space on the sandbox's disk")
                }
                _ => refusal,
            }
        })
    }

    /// Journals an id that has just been used. A failure refuses nothing, since it takes a command
    /// to clear a full disk; a seal writes every id again.
    pub fn record(&self, id: &CommandId) {
        if let Some(journal) = &mut *lock(&self.journal)
            && let Err(error) = journal.record(fingerprint(id.as_str()), &self.table().ids)
            && log::has_room()
        {
            tracing::warn!(command = id.as_str(), cause = %error, "an id could not be journalled");
        }
    }

    pub fn check_unsealed(&self) -> Result<(), ErrorBody> {
        lock(&self.gate).check_open()
    }

    /// Ends the commands that `stop` names, and all that they started: TERM, and after `grace` KILL.
    pub async fn stop(&self, stop: Stop, grace: Duration) -> Result<(), ErrorBody> {
        if stop.holder.is_none() {
            self.login.forget();
        }
        let ended = self.alive.stop(&self.pool, stop, grace);
        let done = timeout(grace + STOP_LIMIT, ended).await.is_ok();
        if log::has_room() {
            tracing::info!(holder = stop.holder, done, "asked to stop commands");
        }
        let message = "some of the sandbox's processes have yet to end";
        done.then_some(()).ok_or_else(|| ErrorBody::new(ErrorCode::Unavailable, message))
    }

    /// Refuses every new command from now on.
    pub fn close(&self) {
        self.closed.get_or_init(Instant::now);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.get().is_some()
    }
}
