//! A runner's state, and the starting and stopping of its commands.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bridge_wire::command::{Control, ControlRequest, Start, Tool, signal_number};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{CommandId, hex};
use bridge_wire::runner::{RunnerStatus, Stop};
use tokio::time::timeout;

use super::alive::{Alive, Owner};
use super::directory;
use crate::command::{Command, Launch, Pipes, RECONNECT_WITHIN, Table, drive};
use crate::lock::lock;
use crate::log;
use crate::login::{self, DueCapture, Environment, Login};
use crate::output::Piece;
use crate::process::{Job, Pool};
use crate::random::random;

/// How often a transfer is checked for a client.
const ABANDONMENT_CHECK: Duration = Duration::from_secs(2);
/// How long a stop may take before its sender is told to ask again.
const STOP_LIMIT: Duration = Duration::from_millis(4_500);

pub struct Runner {
    pub key: String,
    pub boot_id: String,
    /// The folder that is the whole sandbox, where there is no isolation.
    pub root: Option<PathBuf>,
    home: PathBuf,
    booted: Instant,
    table: Mutex<Table>,
    login: Login,
    pool: Pool,
    alive: Alive,
    closing: AtomicBool,
}

impl Runner {
    pub fn new(key: String, root: Option<PathBuf>) -> Self {
        Self {
            key,
            boot_id: hex(&random::<16>()),
            root,
            home: login::home(),
            booted: Instant::now(),
            table: Mutex::default(),
            login: Login::new(),
            pool: Pool::new(),
            alive: Alive::default(),
            closing: AtomicBool::new(false),
        }
    }

    pub fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }

    pub fn status(&self) -> RunnerStatus {
        let (table, now) = (self.table(), Instant::now());
        RunnerStatus {
            boot_id: self.boot_id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            idle_ms: (now - table.last_ran(now).unwrap_or(self.booted)).as_millis() as u64,
            commands: table.list(),
            knows_holders: true,
        }
    }

    /// Starts a command, or finds the one that has this id.
    pub fn start(
        self: &Arc<Self>,
        id: CommandId,
        owner: Owner,
        mut start: Start,
    ) -> Result<Arc<Command>, ErrorBody> {
        start.check().map_err(ErrorBody::invalid)?;
        if let Some(known) = self.table().admit(&id)? {
            return Ok(known);
        }
        let unavailable = |message| Err(ErrorBody::new(ErrorCode::Unavailable, message));
        if self.closing.load(Relaxed) {
            return unavailable("the sandbox is shutting down, and starts no more commands");
        }
        if self.alive.is_stopping(owner) {
            return unavailable("the sandbox is ending its commands");
        }
        let cwd = start.cwd.as_deref().map_or(&*self.home, Path::new).to_owned();
        directory::check(&cwd)?;
        let launch = prepare(id.clone(), &mut start).map_err(|error| {
            let message = format!("the sandbox has no pipes or terminals left: {error}");
            ErrorBody::new(ErrorCode::TooManyCommands, message)
        })?;
        let command = launch.command.clone();
        self.table().insert(command.clone());
        if start.tool == Some(Tool::Transfer) {
            tokio::spawn(cancel_when_abandoned(command.clone()));
        }
        let login = start.tool.is_none().then(|| self.login_environment());
        let inherited = self.login.inherited.clone();
        let job = async move {
            match login {
                Some(login) => login.await.job(&start, &cwd),
                None => inherited.job(&start, &cwd),
            }
        };
        self.launch(launch, owner, job, move |runner| runner.table().finished(&id, Instant::now()));
        Ok(command)
    }

    fn launch(
        self: &Arc<Self>,
        launch: Launch,
        owner: Owner,
        job: impl Future<Output = Job> + Send + 'static,
        exited: impl FnOnce(&Self) + Send + 'static,
    ) {
        let (runner, id) = (self.clone(), launch.command.id.clone());
        self.alive.insert(id.clone(), owner, launch.command.inbox.clone());
        tokio::spawn(async move {
            let watched = drive(&runner.pool, launch, job, || exited(&runner)).await;
            runner.alive.remove(&id, watched);
        });
    }

    /// The login environment, for which a capture is started if one is due.
    pub fn login_environment(self: &Arc<Self>) -> impl Future<Output = Arc<Environment>> + use<> {
        let (environment, due) = self.login.get();
        if let Some(due) = due {
            self.capture(due);
        }
        environment
    }

    fn capture(self: &Arc<Self>, mut due: DueCapture) {
        let Ok(launch) = prepare(CommandId::from_random(random()), &mut due.start) else {
            return self.login.captured(due, &[], false);
        };
        let command = launch.command.clone();
        let job = std::future::ready(self.login.inherited.job(&due.start, &self.home));
        self.launch(launch, Owner::Profiles, job, move |runner| {
            let (log, mut printed) = (&command.streams().output, Vec::new());
            let mut reader = log.reader(0);
            while let Some(piece) = reader.as_mut().and_then(|reader| reader.next(log)) {
                if let Piece::Output(_, bytes) = piece {
                    printed.extend_from_slice(&bytes);
                }
            }
            runner.login.captured(due, &printed, log.exit().is_some_and(|exit| exit.timed_out));
        });
    }

    /// `mark` is the request's `starter` parameter.
    pub fn control(
        &self,
        id: &CommandId,
        mark: Option<bool>,
        ControlRequest { key, control }: ControlRequest,
    ) -> Result<(), ErrorBody> {
        if let Control::Signal { signal } = &control
            && signal_number(signal).is_none()
        {
            return Err(ErrorBody::invalid(format!(
                "{signal:?} is not a signal's name, such as SIGINT"
            )));
        }
        let mut table = self.table();
        match table.find(id) {
            Err(unknown) if unknown.error == ErrorCode::UnknownCommand => {
                if control == Control::Cancel {
                    table.bar(id);
                }
                return Err(unknown);
            }
            // Also one that has just finished, so that its output waits for a later attach.
            Ok(command) if control == Control::Detach => {
                command.update(|streams| {
                    if streams.starter.allows(mark, Instant::now()) {
                        streams.output.detach();
                    }
                });
                table.review(id, false);
            }
            _ => {
                if let Some(inbox) = self.alive.inbox(id).filter(|inbox| inbox.is_new(&key)) {
                    inbox.send(control);
                }
            }
        }
        Ok(())
    }

    /// Ends the commands that `stop` names, and all that they started.
    pub async fn stop(&self, stop: Stop) -> Result<(), ErrorBody> {
        if stop.holder.is_none() {
            self.login.forget();
        }
        let done = timeout(STOP_LIMIT, self.alive.stop(&self.pool, stop)).await.is_ok();
        if log::has_room() {
            tracing::info!(holder = stop.holder, done, "asked to stop commands");
        }
        let message = "some of the sandbox's processes have yet to end";
        done.then_some(()).ok_or_else(|| ErrorBody::new(ErrorCode::Unavailable, message))
    }

    /// Refuses every new command from now on.
    pub fn close(&self) {
        self.closing.store(true, Relaxed);
    }
}

/// A transfer can't go on without its client, and would keep the sandbox awake and its target taken.
async fn cancel_when_abandoned(command: Arc<Command>) {
    let exited = || command.until(|streams| streams.output.exit().map(drop));
    // A start may be cut before its stream opens, and that client gets as long as any.
    let mut wait = RECONNECT_WITHIN;
    while timeout(wait, exited()).await.is_err() {
        wait = ABANDONMENT_CHECK;
        if !command.streams().starter.is_there(Instant::now()) {
            return command.inbox.send(Control::Cancel);
        }
    }
}

fn prepare(id: CommandId, start: &mut Start) -> std::io::Result<Launch> {
    let pipes = Pipes::open(start.terminal, start.stdin_open || !start.stdin.is_empty())?;
    Ok(Launch { command: Command::new(id, start), pipes })
}
