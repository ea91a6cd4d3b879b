//! The steps round one command of `run` or `shell`: files and history go in, and results come back.

use host_harness::words::described;
use host_harness::{Command, LeaseState, LeaseView, Sandbox};

use super::global::Outcome;
use super::help::OWN_FAILURE;
use super::interrupts::Interrupts;
use super::parting::Afterwards;
use super::shape::hidden_program;
use super::{budget, git, print, reach, sync};

pub struct Steps {
    pub files: sync::Files,
    /// None for an existing lease, whose folder is not known beforehand.
    pub history: Option<git::History>,
    pub sends_history: bool,
    pub published: reach::Published,
    /// Whether the sandbox was made for this command.
    pub is_new: bool,
    /// What becomes of such a one if all goes well.
    pub intended: Afterwards,
}

impl Steps {
    /// For a sandbox that has its files, and stays.
    pub fn in_place(files: sync::Files, published: reach::Published) -> Self {
        let intended = Afterwards::Leave;
        Self { files, history: None, sends_history: false, published, is_new: false, intended }
    }

    /// Takes such steps, with an eye on the budget.
    pub async fn take_in(
        self,
        sandbox: &Sandbox,
        view: &LeaseView,
        command: Command,
        execute: impl AsyncFnOnce(&Sandbox, Command, &mut Interrupts) -> Outcome,
        interrupts: &mut Interrupts,
    ) -> Outcome {
        let budgeted = view.budget.map(|_| sandbox.id());
        let afterwards = &mut Afterwards::Leave;
        let work = self.take(sandbox, budgeted, command, execute, interrupts, afterwards);
        budget::watching(sandbox.environment(), budgeted, work).await
    }

    /// `budgeted` is the lease's id if it has a budget. `afterwards` follows how far the steps came.
    pub async fn take(
        self,
        sandbox: &Sandbox,
        budgeted: Option<&str>,
        command: Command,
        execute: impl AsyncFnOnce(&Sandbox, Command, &mut Interrupts) -> Outcome,
        interrupts: &mut Interrupts,
        afterwards: &mut Afterwards,
    ) -> Outcome {
        let Self { mut files, history, sends_history, published, is_new, intended } = self;
        let history = match history {
            Some(history) => history,
            None => {
                files.adopt_folder_of(sandbox).await?;
                git::History::read(sends_history.then_some(files.folder())).await?
            }
        };
        history.check(sandbox, interrupts).await?;
        // A person may edit the folder while they work in a shell.
        let is_brief = is_new && intended == Afterwards::Close && command.terminal.is_none();
        files.send(sandbox, is_brief, interrupts).await?;
        history.send(sandbox, interrupts).await?;
        if interrupts.status().is_some() {
            return Ok(0);
        }
        *afterwards = if intended == Afterwards::Leave { Afterwards::Close } else { intended };
        let argv = command.argv.clone();
        let running = execute(sandbox, command, interrupts);
        let outcome = published.during(sandbox.environment(), sandbox.lease(), running).await;
        let status = match budget::is_spent(sandbox.environment(), budgeted, interrupts).await {
            true if is_new && files.pulls() => {
                sandbox.wake_for_fetching().await.map(|()| OWN_FAILURE)?
            }
            true => return Ok(OWN_FAILURE),
            false => match outcome {
                // Its sandbox was stopped under the command, as for a full disk, and has its files.
                Err(error) if is_new && files.pulls() && is_asleep(sandbox).await => {
                    print::remark("error", described(&error).message);
                    if intended == Afterwards::Close {
                        print::note("the sandbox is woken for the pull, and ends after it");
                    }
                    *afterwards = Afterwards::Sleep;
                    sandbox.wake_for_fetching().await.map(|()| OWN_FAILURE)?
                }
                outcome => outcome?,
            },
        };
        if status == hidden_program::NOT_FOUND {
            interrupts.unless(hidden_program::explain(sandbox, &argv)).await;
        }
        if interrupts.status().is_none() {
            *afterwards = intended;
        }
        // What it was to pull may be ignored by git, and so be no part of what closing saves.
        files.bring_back(sandbox, interrupts, status, || *afterwards = Afterwards::Sleep).await
    }
}

async fn is_asleep(sandbox: &Sandbox) -> bool {
    let view = sandbox.environment().show(sandbox.id()).await;
    view.is_ok_and(|view| view.state == LeaseState::Asleep)
}
