//! Starting commands.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_wire::command::{Start, Tool};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::CommandId;

use super::alive::Owner;
use super::directory;
use super::runner::Runner;
use crate::command::{
    Command, Pipes, Share, Socket, Stderr, cancel_when_abandoned, connect, drive,
};
use crate::egress;
use crate::lock::lock;
use crate::login::{DueCapture, Environment, capture_command};
use crate::process::Job;
use crate::random::random;

impl Runner {
    /// Starts a command, or finds the one that has this id.
    pub fn start(
        self: &Arc<Self>,
        id: CommandId,
        owner: Owner,
        mut start: Start,
        stderr: Stderr,
    ) -> Result<Arc<Command>, ErrorBody> {
        start.check().map_err(ErrorBody::invalid)?;
        if let Some(known) = self.table().admit(&id)? {
            return Ok(known);
        }
        let unavailable =
            |message| Err(ErrorBody::new(ErrorCode::Unavailable, message).before_any_start());
        if self.is_closed() {
            return unavailable("the sandbox is shutting down, and starts no more commands");
        }
        if self.alive.is_stopping(owner) {
            return unavailable("the sandbox is ending its commands");
        }
        self.check_unsealed()?;
        let command = Command::new(id, &mut start);
        match (start.tool, start.socket()) {
            (Some(Tool::Connect { port }), _) => {
                self.ports.check(port).map_err(ErrorBody::invalid)?;
                let runner = self.clone();
                let dial = async move { runner.ports.dial(port).await.map(Socket::Tcp) };
                self.start_connection(command.clone(), &start, dial)?;
            }
            (_, Some(path)) => {
                let path = start.cwd.as_deref().map_or(&*self.home, Path::new).join(path);
                let dial = async move { Socket::dial_path(&path).await };
                self.start_connection(command.clone(), &start, dial)?;
            }
            _ => self.start_process(command.clone(), start, stderr)?,
        }
        // The server's tasks share one thread, so the command's task begins only after this.
        self.alive.insert(&command, owner);
        self.table().insert(command.clone());
        self.record(&command.id);
        if command.tool.is_some() || command.is_connection {
            tokio::spawn(cancel_when_abandoned(command.clone()));
        }
        Ok(command)
    }

    fn start_connection(
        self: &Arc<Self>,
        command: Arc<Command>,
        start: &Start,
        dial: impl Future<Output = Result<Socket, String>> + Send + 'static,
    ) -> Result<(), ErrorBody> {
        let share = Share::admit(&command)?;
        let runner = self.clone();
        let limit = Duration::from_millis(start.timeout_ms);
        tokio::spawn(async move {
            connect(&command, dial, share, limit).await;
            runner.table().finished(&command.id, Instant::now());
            runner.alive.remove(&command.id, true);
        });
        Ok(())
    }

    fn start_process(
        self: &Arc<Self>,
        command: Arc<Command>,
        mut start: Start,
        stderr: Stderr,
    ) -> Result<(), ErrorBody> {
        let cwd = start.cwd.as_deref().map_or(&*self.home, Path::new).to_owned();
        directory::check(&cwd)?;
        let has_input = !command.streams().stdin.is_spent();
        let pipes = Pipes::open(start.terminal, has_input, stderr).map_err(|error| {
            let message = format!("the sandbox has no pipes or terminals left: {error}");
            ErrorBody::new(ErrorCode::TooManyCommands, message)
        })?;
        let earlier_steps = self.step_before(&command, &start);
        start.env = egress::lay_under(&lock(&self.terms).env, start.env);
        let login = start.tool.is_none().then(|| self.login_environment());
        let inherited = self.login.inherited.clone();
        let job = async move {
            earlier_steps.await;
            match login {
                Some(login) => login.await.job(&start, &cwd),
                None => inherited.job(&start, &cwd),
            }
        };
        self.launch(command, pipes, job, |runner, command| {
            runner.table().finished(&command.id, Instant::now());
            runner.step_after(command);
        });
        Ok(())
    }

    fn launch(
        self: &Arc<Self>,
        command: Arc<Command>,
        pipes: Pipes,
        job: impl Future<Output = Job> + Send + 'static,
        exited: impl FnOnce(&Self, &Command) + Send + 'static,
    ) {
        let runner = self.clone();
        let id = command.id.clone();
        tokio::spawn(async move {
            let watched = drive(&runner.pool, command, pipes, job, |it| exited(&runner, it)).await;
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

    fn capture(self: &Arc<Self>, due: DueCapture) {
        let Ok(pipes) = Pipes::open(None, false, Stderr::Apart) else {
            return self.login.captured(due, &[], false);
        };
        let mut start = capture_command();
        let command = Command::new(CommandId::from_random(random()), &mut start);
        let job = std::future::ready(self.login.inherited.job(&start, &self.home));
        self.alive.insert(&command, Owner::Lease);
        self.launch(command, pipes, job, move |runner, command| {
            let log = &command.streams().output;
            let timed_out = log.exit().is_some_and(|exit| exit.timed_out);
            runner.login.captured(due, &log.read_from(0), timed_out);
        });
    }
}
