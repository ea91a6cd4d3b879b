//! `agent`: a coding agent in the project's own sandbox.

mod keys;
mod logins;
mod start;
mod summary;

use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::Args;
use host_harness::forward::Ports;
use host_harness::{Command, CommandView, LeaseView, Recipe, Sandbox};

use self::keys::Keys;
use super::command_ids::{self, AGENT};
use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::project::network::Occasion;
use super::project::ready::{self, Ready};
use super::project::record::AgentRun;
use super::project::site::Site;
use super::project::wanted;
use super::steps::Steps;
use super::target::Target;
use super::{config_file, progress, reach, relay, session, shell, sync};

#[derive(Args)]
pub struct Agent {
    /// claude, codex, opencode or gemini
    #[arg(value_name = "AGENT")]
    program: String,
    /// Arguments for the agent
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    options: wanted::Options,
}

/// One invocation, whether it starts the agent or joins it.
struct Visit<'a> {
    global: &'a Global,
    site: &'a Site,
    target: &'a Target,
    program: &'a str,
    recipe: &'a Recipe,
    arguments: &'a [String],
    is_on_terminal: bool,
}

impl Agent {
    pub async fn run(self, global: &Global) -> Outcome {
        let site = &Site::find(global, config_file::of(global)?)?;
        let target = &Target::lasting(global, site.config.clone()).await?;
        let visit = Visit {
            global,
            site,
            target,
            program: &self.program,
            recipe: &target.environment.recipe(&self.program).await?,
            arguments: &self.arguments,
            is_on_terminal: io::stdin().is_terminal() && io::stdout().is_terminal() && !global.json,
        };
        let interrupts = &mut Interrupts::catch()?;
        let outcome = match visit.left_behind(self.options.digest()).await? {
            Some((view, command, run)) => {
                let sandbox = Sandbox::of(&target.environment, view.lease.clone());
                let publish = self.options.publish_for(site)?;
                let begin = Begin::Join(command.output_bytes);
                visit.attend((&sandbox, &view), (run, begin), &publish, interrupts).await
            }
            None => visit.start(self.options, interrupts).await,
        };
        interrupts.status().map_or(outcome, Ok)
    }
}

enum Begin {
    /// It is detached, and has written so much.
    Join(u64),
    /// With no terminal it is an ordinary command, which ends with this process.
    Run(Command),
}

impl Visit<'_> {
    fn stem(&self) -> String {
        command_ids::stem(AGENT, self.program, self.arguments)
    }

    fn still_running(&self) -> anyhow::Error {
        let program = self.program;
        refusal(
            format!("{} is still running in the project's sandbox", self.recipe.title),
            format!(
                "`host-harness agent {program}` on a terminal joins it, and `host-harness kill {program}` ends it"
            ),
        )
    }

    /// The run to join: one that goes on, or one that was given a job and ended with nobody there.
    async fn left_behind(
        &self,
        options: Option<String>,
    ) -> Result<Option<(LeaseView, CommandView, AgentRun)>> {
        let mut record = self.site.peek()?;
        let Some(run) = record.runs.remove(self.program) else { return Ok(None) };
        let Some(view) = ready::live(&self.target.environment, &record).await? else {
            return Ok(None);
        };
        let title = &self.recipe.title;
        let is_meant = (self.arguments.is_empty() || run.id.starts_with(&self.stem()))
            && (options.is_none() || options == run.options);
        let command = view.commands.iter().find(|command| command.id == run.id).cloned();
        let is_running = command.as_ref().is_some_and(|command| command.status.is_none());
        if is_running && !(is_meant && self.is_on_terminal) {
            return Err(self.still_running());
        }
        let is_the_job = is_meant && run.has_arguments && self.is_on_terminal;
        let ended = format!("the last run of {title} ended while you were away");
        let review = "`host-harness diff` shows what it left";
        match command {
            Some(command) if is_running || is_the_job => Ok(Some((view, command, run))),
            // A sleep has taken its output. The job must not be done twice by accident.
            None if is_the_job && !self.arguments.is_empty() => {
                self.forget(&run).await?;
                Err(refusal(
                    ended,
                    format!("{review}, and the same command now runs the job again"),
                ))
            }
            _ => {
                print::note(format!("{ended}; {review}"));
                Ok(None)
            }
        }
    }

    async fn forget(&self, run: &AgentRun) -> Result<()> {
        let mut record = self.site.hold().await?;
        record.runs.retain(|_, other| other.id != run.id);
        record.save()
    }

    async fn start(&self, options: wanted::Options, interrupts: &mut Interrupts) -> Outcome {
        let Self { global, site, target, program, recipe, .. } = *self;
        let environment = &target.environment;
        let keys = Keys::of(recipe)?;
        let run = AgentRun {
            id: command_ids::new(&self.stem())?,
            has_arguments: !self.arguments.is_empty(),
            options: options.digest(),
            ..AgentRun::default()
        };
        let occasion = Occasion::Agent(&keys.hosts);
        let mut ready = Ready::get(global, (site, target), options, occasion, interrupts).await?;
        // Another invocation may have started it while this one waited for its turn.
        let is_it = |it: &CommandView| command_ids::kind_and_name(&it.id) == Some((AGENT, program));
        if ready.view.running_commands().any(is_it) {
            return Err(self.still_running());
        }
        start::install(&ready, (program, recipe), interrupts).await?;
        let view = keys.protect(environment, &ready.view).await?;
        let sandbox = Sandbox::of(environment, view.lease.clone());
        logins::restore(site, &sandbox, program, recipe).await?;

        let argv = start::argv(program, recipe, self.arguments);
        let mut command = match self.is_on_terminal {
            true => shell::command(argv, &[]),
            false => {
                Command { timeout_ms: Some(target.longest_command_ms()), ..Command::new(argv) }
            }
        };
        command.env.extend(start::variables(recipe).chain(keys.variables.iter().cloned()));
        let command = ready.place(command);
        let run = summary::begin(&sandbox, run).await?;
        interrupts.fail_if_any()?;
        ready.record.runs.remove(program);
        ready.record.runs.extend(self.is_on_terminal.then(|| (program.into(), run.clone())));
        ready.record.save()?;
        let begin = match self.is_on_terminal {
            true => environment
                .start(sandbox.lease(), &run.id, &command)
                .await
                .map(|()| Begin::Join(0))?,
            false => Begin::Run(command),
        };
        drop(ready.record);
        self.attend((&sandbox, &view), (run, begin), &ready.publish, interrupts).await
    }

    async fn attend(
        &self,
        (sandbox, view): (&Sandbox, &LeaseView),
        (run, begin): (AgentRun, Begin),
        publish: &[Ports],
        interrupts: &mut Interrupts,
    ) -> Outcome {
        let Self { site, program, recipe, .. } = *self;
        let mut has_ended = true;
        let execute = async |sandbox: &Sandbox, _, interrupts: &mut Interrupts| match &begin {
            Begin::Run(command) => {
                relay::execute(sandbox, command, (true, self.global.json), interrupts).await
            }
            Begin::Join(written) => {
                has_ended = false;
                let left = session::join(sandbox, &run.id, *written, interrupts).await?;
                has_ended = left.has_ended;
                left.outcome
            }
        };
        let published = reach::Published::bind(publish).unwrap_or_else(|error| {
            // The agent is running by now, and must not be left with nobody attached.
            print::warning(format!("no port is published: {error}"));
            reach::Published::default()
        });
        let steps = Steps::in_place(sync::Files::pulling(site.root(), &[])?, published);
        let outcome =
            steps.take_in(sandbox, view, Command::new([program]), execute, interrupts).await;

        let closing = async {
            logins::collect(site, sandbox, program, recipe).await?;
            if !has_ended {
                let title = &recipe.title;
                print::note(format!(
                    "{title} runs on; `host-harness agent {program}` joins it again"
                ));
                return anyhow::Ok(());
            }
            self.forget(&run).await?;
            summary::print(sandbox, site.root(), &run).await
        };
        let closed = interrupts.unless(progress::during("looking at the sandbox", closing)).await;
        if let Some(Err(error)) = closed.filter(|_| outcome.is_ok()) {
            print::warning(format!("{error:#}"));
        }
        outcome
    }
}
