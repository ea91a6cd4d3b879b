//! A runner's state, and the starting and stopping of its commands.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bridge_wire::command::{Control, ControlRequest, Start, signal_number};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{CommandId, hex};
use bridge_wire::runner::RunnerStatus;
use rustix::process::Signal;
use tokio::sync::{Notify, RwLock};
use tokio::time::{sleep, timeout};

use super::directory;
use crate::command::{Command, Inbox, Launch, Pipes, Table, drive};
use crate::lock;
use crate::login::{self, Environment, Login, Wanted};
use crate::output::Piece;
use crate::process::{Job, Pool, tree};
use crate::web::{self, Answer, PATIENCE};

/// How long a stop waits for the supervisors, which send KILL after 2 s, before it kills them too.
const STOP_GRACE: Duration = Duration::from_secs(3);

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
    /// Every command that still has a process, finished or not.
    alive: Mutex<HashMap<CommandId, Arc<Inbox>>>,
    none_alive: Notify,
    /// Whether a supervisor has died, so that there may be processes that none watches.
    strays: AtomicBool,
    /// Held for reading by each stop; no command starts meanwhile.
    stopping: RwLock<()>,
}

impl Runner {
    pub fn new(key: String, root: Option<PathBuf>) -> Self {
        Self {
            key,
            boot_id: hex(&web::random::<16>()),
            root,
            home: login::home(),
            booted: Instant::now(),
            table: Mutex::default(),
            login: Login::new(),
            pool: Pool::new(),
            alive: Mutex::default(),
            none_alive: Notify::new(),
            strays: AtomicBool::new(false),
            stopping: RwLock::new(()),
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
            knows_holders: false,
        }
    }

    /// Starts a command, or finds the one that has this id.
    pub fn start(self: &Arc<Self>, id: CommandId, mut start: Start) -> Answer<Arc<Command>> {
        start.check().map_err(web::invalid)?;
        if let Some(known) = self.table().admit(&id)? {
            return Ok(known);
        }
        if self.stopping.try_write().is_err() {
            return Err(ErrorBody::new(
                ErrorCode::Unavailable,
                "the sandbox is ending its commands",
            ));
        }
        let cwd = start.cwd.as_deref().map_or(&*self.home, Path::new).to_owned();
        directory::check(&cwd)?;
        let launch = prepare(id.clone(), &mut start).map_err(|error| {
            let message = format!("the sandbox has no pipes or terminals left: {error}");
            ErrorBody::new(ErrorCode::TooManyCommands, message)
        })?;
        let command = launch.command.clone();
        self.table().insert(command.clone());
        let login = start.tool.is_none().then(|| self.login_environment());
        let inherited = self.login.inherited.clone();
        let job = async move {
            match login {
                Some(login) => login.await.job(&start, &cwd),
                None => inherited.job(&start, &cwd),
            }
        };
        self.launch(launch, job, move |runner| runner.table().finished(&id, Instant::now()));
        Ok(command)
    }

    fn launch(
        self: &Arc<Self>,
        launch: Launch,
        job: impl Future<Output = Job> + Send + 'static,
        exited: impl FnOnce(&Self) + Send + 'static,
    ) {
        let (runner, id) = (self.clone(), launch.command.id.clone());
        lock(&self.alive).insert(id.clone(), launch.command.inbox.clone());
        tokio::spawn(async move {
            let watched = drive(&runner.pool, launch, job, || exited(&runner)).await;
            runner.strays.fetch_or(!watched, Relaxed);
            let mut alive = lock(&runner.alive);
            alive.remove(&id);
            if alive.is_empty() {
                runner.none_alive.notify_waiters();
            }
        });
    }

    /// The login environment, for which a capture is started if one is due.
    pub fn login_environment(self: &Arc<Self>) -> impl Future<Output = Arc<Environment>> + use<> {
        let (environment, wanted) = self.login.get();
        if let Some(wanted) = wanted {
            self.capture(wanted);
        }
        environment
    }

    fn capture(self: &Arc<Self>, mut wanted: Wanted) {
        let Ok(launch) = prepare(CommandId::from_random(web::random()), &mut wanted.start) else {
            return self.login.captured(wanted, &[], false);
        };
        let command = launch.command.clone();
        let job = std::future::ready(self.login.inherited.job(&wanted.start, &self.home));
        self.launch(launch, job, move |runner| {
            let (log, mut printed) = (&command.streams().output, Vec::new());
            let mut reader = log.reader(0);
            while let Some(piece) = reader.as_mut().and_then(|reader| reader.next(log)) {
                if let Piece::Output(_, bytes) = piece {
                    printed.extend_from_slice(&bytes);
                }
            }
            runner.login.captured(wanted, &printed, log.exit().is_some_and(|exit| exit.timed_out));
        });
    }

    pub fn control(
        &self,
        id: &CommandId,
        ControlRequest { key, control }: ControlRequest,
    ) -> Answer<()> {
        if let Control::Signal { signal } = &control
            && signal_number(signal).is_none()
        {
            return Err(web::invalid(format!("{signal:?} is not a signal's name, such as SIGINT")));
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
                command.update(|streams| streams.output.detach());
                table.review(id, false);
            }
            _ => {
                let alive = lock(&self.alive);
                if let Some(inbox) = alive.get(id).filter(|inbox| inbox.is_new(&key)) {
                    inbox.post(control);
                }
            }
        }
        Ok(())
    }

    /// Ends every command and all that they started.
    pub async fn stop(&self) -> Answer<()> {
        let _stopping = self.stopping.read().await;
        self.login.forget();
        lock(&self.alive).values().for_each(|inbox| inbox.post(Control::Cancel));
        let stopped = async {
            if timeout(STOP_GRACE, self.until_none_alive()).await.is_err()
                || self.strays.load(Relaxed)
            {
                while tree::reap(|_, _| ()) {
                    tree::signal(&[Signal::KILL], |_| false);
                    sleep(Duration::from_millis(10)).await;
                }
                self.until_none_alive().await;
                self.strays.store(false, Relaxed);
            }
        };
        timeout(PATIENCE, stopped).await.map_err(|_| {
            ErrorBody::new(
                ErrorCode::Unavailable,
                "some of the sandbox's processes have yet to end",
            )
        })
    }

    async fn until_none_alive(&self) {
        let none_alive = self.none_alive.notified();
        if !lock(&self.alive).is_empty() {
            none_alive.await;
        }
    }

    /// Stops for good, and gives clients a moment to hear how their commands ended.
    pub async fn close(&self) {
        std::mem::forget(self.stopping.read().await);
        let _ = self.stop().await;
        sleep(Duration::from_millis(10)).await;
    }
}

fn prepare(id: CommandId, start: &mut Start) -> std::io::Result<Launch> {
    let pipes = Pipes::open(start.terminal, start.stdin_open || !start.stdin.is_empty())?;
    Ok(Launch { command: Command::new(id, start), pipes })
}
