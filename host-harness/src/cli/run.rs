//! `run` and `shell`.

use anyhow::Result;
use clap::Args;
use host_harness::{
    Command, Environment, Isolation, LeaseRequest, LeaseState, Sandbox, Tenure, WhenIdle,
};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::parting::{self, Afterwards};
use super::print::refusal;
use super::shape::options::Shape;
use super::steps::Steps;
use super::target::{self, Target};
use super::{
    acquiring, attach, budget, completions, config_file, git, lookup, progress, reach, relay,
    session, shell, sync, terminal, values,
};

#[derive(Args)]
pub struct Run {
    /// Start the command and return, printing the two ids that `attach` and `kill` take
    #[arg(short, long, conflicts_with_all = ["pull", "publish"])]
    detach: bool,
    /// Give the command no input, and leave stdin unread
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// The program and its arguments
    #[arg(required_unless_present = "dry_run", trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
    #[command(flatten)]
    setting: Setting,
}

#[derive(Args)]
pub struct Shell {
    /// A program to run in place of the shell
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
    #[command(flatten)]
    setting: Setting,
}

/// Where and how a command runs.
#[derive(Args)]
struct Setting {
    /// Use this lease and leave it, in place of a new one that is closed afterwards
    #[arg(long, value_name = "ID", conflicts_with = "name", add = completions::leases())]
    lease: Option<String>,
    /// Set a variable; NAME alone passes on its value from here
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = values::variable)]
    env: Vec<(String, String)>,
    /// The working directory, absolute or from the workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// End the command after this long, such as 30s [default: the config file's timeoutMs, else 24h]
    #[arg(long, value_name = "TIME", value_parser = values::millis)]
    timeout: Option<u64>,
    #[command(flatten)]
    files: sync::Options,
    /// Also send the folder's branch, history and index, so that git works in the sandbox
    #[arg(long, requires = "sync")]
    git: bool,
    #[command(flatten)]
    publish: reach::Publish,
    #[command(flatten)]
    shape: Shape,
}

impl Run {
    pub async fn run(self, global: &Global) -> Outcome {
        let Self { setting, detach, no_stdin, argv } = self;
        let execute = async |sandbox: &Sandbox, command: Command, interrupts: &mut Interrupts| {
            if detach {
                return attach::start(global, sandbox, &command).await;
            }
            relay::execute(sandbox, &command, (!no_stdin, global.json), interrupts).await
        };
        setting.around(global, detach, Command::new(argv), execute).await
    }
}

impl Shell {
    pub async fn run(self, global: &Global) -> Outcome {
        terminal::require("host-harness run -- sh")?;
        let command = shell::command(self.argv, &self.setting.env);
        // A new sandbox is closed afterwards, and a pull must not begin before the program's end.
        match self.setting.lease.is_some() && !self.setting.files.pulls() {
            true => self.setting.around(global, false, command, session::shell).await,
            false => self.setting.around(global, false, command, shell::execute).await,
        }
    }
}

impl Setting {
    /// Gets the sandbox ready, lets `execute` run the command in it, and brings the results back.
    async fn around(
        self,
        global: &Global,
        detach: bool,
        mut command: Command,
        execute: impl AsyncFnOnce(&Sandbox, Command, &mut Interrupts) -> Outcome,
    ) -> Outcome {
        let files = self.files.check()?;
        let config = config_file::of(global)?;
        let is_new = self.lease.is_none();
        let mut request = match is_new {
            true => self.shape.for_new_lease(global)?,
            false => self.shape.for_lease(&mut command)?,
        };
        let early =
            if is_new { target::assess_early(global, &config, &request).await? } else { None };
        let starts_with_files = early.as_ref().is_some_and(|it| it.starts_with_files);
        if self.files.dry_run && starts_with_files {
            return Err(refusal(
                "--dry-run can't know which files a snapshot or a set-up script leaves",
                "acquire a lease with those options, and add --lease",
            ));
        } else if self.files.dry_run {
            return files.preview(global, config, self.lease.as_deref()).await;
        }
        let published = self.publish.bind()?;
        let history = match is_new {
            true => Some(git::History::read(self.git.then_some(files.folder())).await?),
            false => None,
        };
        let intended = match request.when_idle {
            _ if detach => Afterwards::Leave,
            Some(WhenIdle::Sleep) => Afterwards::Sleep,
            _ => Afterwards::Close,
        };
        let steps = Steps { files, history, sends_history: self.git, published, is_new, intended };
        // A private bridge has no snapshots or results of scripts, and a new address each time.
        let needs_background =
            starts_with_files || early.as_ref().is_some_and(|it| it.has_previews);
        let is_one_off = is_new && intended == Afterwards::Close && !needs_background;

        if detach {
            request.tenure = Tenure::UntilIdle;
        }
        command.cwd = self.cwd;
        command.env.extend(self.env);
        let work = async |target: Target| {
            let environment = &target.environment;
            let interrupts = &mut Interrupts::catch()?;
            command.timeout_ms =
                self.timeout.or(command.timeout_ms).or(Some(target.longest_command_ms()));
            let ready = match &self.lease {
                Some(id) => interrupts
                    .unless(take_up(environment, id, &request, global.isolation.for_lease()))
                    .await
                    .transpose()?,
                None => {
                    let has_budget = early.is_some_and(|it| it.budget_nano_usd.is_some());
                    let opening = acquiring::open(&target, request, &command.env, interrupts);
                    opening.await?.map(|sandbox| (sandbox, has_budget))
                }
            };
            let Some((sandbox, has_budget)) = &ready else {
                return Ok(interrupts.status().unwrap_or(0));
            };
            let budgeted = has_budget.then_some(sandbox.id());
            let mut afterwards = Afterwards::Discard;
            let work = steps.take(sandbox, budgeted, command, execute, interrupts, &mut afterwards);
            // The plugin warns of the budget of a lease that is renewed.
            let outcome = budget::watching(environment, budgeted.filter(|_| !is_new), work).await;
            if is_new {
                parting::part(sandbox, afterwards, interrupts).await;
            }
            interrupts.status().map_or(outcome, Ok)
        };
        match is_one_off {
            true => Target::one_off(global, config, work).await,
            false => work(Target::lasting(global, config).await?).await,
        }
    }
}

/// The sandbox of a lease that has what is asked for, awake, and whether it has a budget.
async fn take_up(
    environment: &Environment,
    id: &str,
    request: &LeaseRequest,
    isolation: Option<Isolation>,
) -> Result<(Sandbox, bool)> {
    let (lease, view) = lookup::lease_and_view(environment, id).await?;
    view.iter().try_for_each(|view| lookup::refuse_other_isolation(view, isolation))?;
    environment.check(&lease, request).await?;
    let sandbox = Sandbox::of(environment, lease);
    let budget_nano_usd = request.budget_nano_usd;
    if budget_nano_usd.is_some() {
        let request = LeaseRequest { budget_nano_usd, ..LeaseRequest::by_hand(acquiring::RUN) };
        progress::during("resuming the sandbox", environment.resume(sandbox.lease(), &request))
            .await?;
    } else if view.as_ref().is_some_and(|view| view.state == LeaseState::Asleep) {
        progress::during("waking the sandbox", sandbox.wake()).await?;
    }
    Ok((sandbox, budget_nano_usd.is_some() || view.is_some_and(|view| view.budget.is_some())))
}
