//! What is done before and after each of the host's commands.

use host_sandbox::{Command, Error, ErrorKind, Result, Status};

use super::forms::Form;
use super::run::Run;
use super::{git, launch, session};

const WRAPPER_GONE: &str =
    "the agent's process was ended, or the host's files in the workspace were deleted, in mid-run";
const STEP_FAILED: &str =
    "the sandbox could not pass on the agent's messages, as when its disk is full";

/// How a command is to be served.
pub enum Handling {
    Execute,
    /// It starts the agent.
    Launch,
    /// It is not run, and succeeds with this output.
    Answer(String),
}

/// What the host is told of a command that has been run.
pub enum Afterwards {
    /// What happened.
    Report,
    /// That it succeeded, with this output.
    Answer(String),
    /// This error, which becomes the run's.
    Fail(Error),
    /// What happened, once the run has been concluded.
    Conclude,
    /// What happened. The host has no more use for the sandbox that it has kept warm.
    LetGo,
}

impl Run {
    /// `command` is the host's, and `amended` a copy of it that may be changed.
    pub async fn before(&self, command: &Command, amended: &mut Command) -> Result<Handling> {
        self.notice_keys(command).await?;
        if launch::is_of_cli(command) {
            self.prepare_launch(&mut amended.env).await?;
            self.notes().route.iter().for_each(|route| route.permit_tools(&mut amended.argv));
            return Ok(Handling::Launch);
        }
        let Some(form) = Form::of_command(&command.argv) else { return Ok(Handling::Execute) };
        let script = &*command.argv[2];
        let mut handling = Handling::Execute;
        // The host polls with these, whether or not it marks them as its own.
        amended.control_traffic |= form.is_session_traffic() || form == Form::DaemonMonitor;
        amended.argv[2] = match form {
            Form::LookUp => {
                // On `acp` the host sends its whole environment along, with its own secrets.
                amended.env.retain(|(name, _)| name == "PATH");
                return Ok(handling);
            }
            Form::LaunchersStaged { folder } => {
                git::with_identity(script, folder, self.terms().await?)
            }
            Form::HistoryUnpacked { workspace } => git::with_exclusions(script, workspace),
            Form::SessionStart { folder, packed } => {
                handling = Handling::Launch;
                self.notes().session = Default::default();
                let repacked = self.prepare_packed_launch(packed).await?;
                session::noting_process(&script.replacen(packed, &repacked, 1), folder)
            }
            Form::ListEvents { folder } => match self.notes().session.last_events() {
                Some(names) => return Ok(Handling::Answer(names)),
                None => session::checking_process(script, folder),
            },
            Form::ReadEvent { name } => {
                return Ok(self.notes().session.read(name).map_or(handling, Handling::Answer));
            }
            Form::Input { chunk } => script.replacen(chunk, &self.pass_input(chunk), 1),
            Form::DaemonStart => return self.before_daemon(amended).await,
            Form::DaemonLog => {
                return Ok(self.notes().watch.last_words.take().map_or(handling, Handling::Answer));
            }
            Form::StampRead => return self.before_adoption().await,
            _ => return Ok(handling),
        };
        Ok(handling)
    }

    pub async fn after(
        &self,
        command: &Command,
        result: &Result<Status>,
        stdout: &str,
    ) -> Afterwards {
        if launch::is_of_cli(command) {
            return self.after_cli(result).await;
        }
        let form = Form::of_command(&command.argv).unwrap_or(Form::Other);
        match (form, result) {
            (form, _) if form.is_session_traffic() => {
                self.after_session_step(form, result, stdout).await
            }
            (Form::DaemonMonitor, _) => self.after_monitor(result).await,
            (Form::LaunchersRemoved, _) => Afterwards::Conclude,
            (Form::LookUp | Form::Other, _) | (_, Ok(_)) => Afterwards::Report,
            // Of a command that fails the host quotes the whole script, and the reason last.
            (_, Err(error)) => Afterwards::Fail(self.explain(error.clone()).await),
        }
    }

    /// The reason why the run was stopped, if `error` comes of that.
    pub async fn explain(&self, error: Error) -> Error {
        if !matches!(
            error.kind,
            ErrorKind::LeaseLost | ErrorKind::AtCapacity | ErrorKind::OutcomeUnknown
        ) {
            return error;
        }
        self.environment.why_stopped(&self.lease).await.unwrap_or(error)
    }

    /// An agent that is stopped may exit with any status, and the host would quote its last words.
    async fn after_cli(&self, result: &Result<Status>) -> Afterwards {
        match (self.environment.why_stopped(&self.lease).await, result) {
            (Some(reason), _) => Afterwards::Fail(reason),
            (None, Err(error)) => Afterwards::Fail(error.clone()),
            (None, Ok(_)) => {
                self.read_issue().await;
                Afterwards::Report
            }
        }
    }

    /// Reads a piece of a message for the agent, and gives what to send in its place.
    fn pass_input(&self, chunk: &str) -> String {
        let message = self.notes().session.hear(chunk);
        let reroute = |message| Some(self.notes().route.as_ref()?.reroute(message));
        match message.as_deref().and_then(reroute) {
            rerouted if rerouted == message => chunk.into(),
            rerouted => rerouted.map_or(chunk.into(), |message| session::piece_of(&message)),
        }
    }

    async fn after_session_step(
        &self,
        form: Form<'_>,
        result: &Result<Status>,
        stdout: &str,
    ) -> Afterwards {
        let is_closing = self.notes().session.is_closing;
        let cause = match (form, result) {
            (Form::ReadEvent { .. }, Ok(Status::Exited(0))) => match session::end_in(stdout) {
                Some(cause) if !is_closing => cause,
                _ => {
                    // As soon as the host has read this, it takes away the agent's way to its API.
                    if session::ends_turn(stdout) {
                        self.read_issue().await;
                    }
                    return Afterwards::Report;
                }
            },
            (_, Ok(Status::Exited(0))) => return Afterwards::Report,
            (Form::ListEvents { .. }, Ok(Status::Exited(session::GONE))) => match stdout {
                "" => WRAPPER_GONE.into(),
                last_events => return Afterwards::Answer(last_events.into()),
            },
            (_, Ok(_)) => STEP_FAILED.into(),
            (_, Err(error)) => error.to_string(),
        };
        let wants_reason = !is_closing && !self.notes().session.has_stopped();
        let known =
            if wants_reason { self.environment.why_stopped(&self.lease).await } else { None };
        self.notes().session.stop(known.map_or(cause, |reason| reason.to_string()));
        Afterwards::Answer(match form {
            Form::ReadEvent { .. } => session::empty_event(),
            _ => String::new(),
        })
    }

    /// A script that the host runs once its files have arrived.
    pub fn follow_up(&self, script: String) -> String {
        match Form::of(&script) {
            Form::HistoryUnpacked { workspace } => git::with_exclusions(&script, workspace),
            _ => script,
        }
    }
}
