//! Putting a sandbox's workspace back to a step.

use std::path::PathBuf;

use bridge_transfer::history::Restored;
use host_runtime::{Errand, Error, LeaseView, Result, Step, StepCause};

use super::steps::{History, point, recorded};
use crate::forward::refuse_ended;
use crate::sandbox::Sandbox;
use crate::words::{some_of, step_in_words};
use crate::workspace::Workspace;

/// What an undo did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WentBack {
    /// The step that the workspace was at, to which another undo returns. None if it had had none.
    pub from: Option<Step>,
    /// The step that it is at now; none if it is empty, as it was before its first.
    pub to: Option<Step>,
    pub files: Restored,
    /// If `to` was made in the middle of a command, the last step before that command.
    pub before_command: Option<u64>,
}

impl WentBack {
    /// What it could not do, for a person or an agent.
    pub fn notes(&self) -> Vec<String> {
        let Self { files, to, before_command, .. } = self;
        let midway = to.as_ref().filter(|step| step.cause == StepCause::Running).map(|step| {
            let before = before_command.map(|id| format!("; step {id} is from before it"));
            let command = step_in_words(step);
            format!(
                "step {} was made in the middle of `{command:.60}`{}",
                step.id,
                before.unwrap_or_default()
            )
        });
        let note = |what: &str, paths: &[PathBuf], why: &str| {
            (!paths.is_empty()).then(|| format!("{what} {}: {why}", some_of(paths)))
        };
        let why = "the history leaves out mounts, what can be built again and what can't be read";
        let notes = [
            midway,
            note("left alone", &files.left_alone, why),
            note(
                "moved",
                &files.displaced,
                "a file has its place, so look in a folder `displaced-…`",
            ),
            note("could not restore", &files.not_restored, why),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl Sandbox {
    pub async fn history(&self) -> Result<History> {
        History::of(self.environment(), self.id()).await
    }

    /// Puts the workspace back to how it was after the step `to`, or else before the last step. What
    /// it has now stays in the history, and the undo is a step too.
    pub async fn undo(&self, to: Option<u64>) -> Result<WentBack> {
        let view = self.environment().show(self.id()).await?;
        refuse_ended(&view)?;
        if view.is_rolled_back() {
            self.wake_for_fetching().await?;
        }
        let history = self.history_before_restore(view).await?;
        if let Some(workspace) = self.workspace().ok().filter(Workspace::has_record) {
            workspace.run(|it| it.note_taken()).await?;
        }
        let wanted = match to {
            Some(id) => Some(history.step(id)?),
            None => history.before_last().await?,
        };
        let files = self.restore(&history, &history, wanted).await?;
        let before_command = wanted.and_then(|step| history.before_command(step));
        Ok(WentBack {
            from: history.present().cloned(),
            to: wanted.cloned(),
            files,
            before_command,
        })
    }

    /// This wakes a sleeper, and makes a workspace that has been deleted.
    pub(super) async fn history_before_restore(&self, view: LeaseView) -> Result<History> {
        self.environment().realize_workspace(self.lease(), None).await?;
        History::of_view(self.environment(), view).await
    }

    /// `own` is this sandbox's history, and `wanted` a step of `source`.
    pub(super) async fn restore(
        &self,
        own: &History,
        source: &History,
        wanted: Option<&Step>,
    ) -> Result<Restored> {
        if let Some(cause) = &own.trouble {
            let id = self.id();
            return Err(Error::refusal(
                format!(
                    "nothing was changed, since the history lacks what lease {id} has now: {cause}"
                ),
                format!("`host-harness lease fork {id} --at ID` gives a step in a new sandbox"),
            ));
        }
        let present = own.present().map(point);
        let present = own.read(move |logs| recorded(logs, present));
        let point = wanted.map(point);
        let target = source.read(move |logs| recorded(logs, point));
        let (present, target) = tokio::try_join!(present, target)?;
        let past = source.past(wanted);
        let reader = source.reader();
        let logs = reader.clone();
        // With no state folder nothing can have been synced, so there is no record to amend.
        let workspace = self.workspace();
        let workspace =
            workspace.or_else(|_| Workspace::temporary(self.environment(), self.lease()));
        let workspace = workspace?.for_errand(Errand::Restore(wanted.map(|step| step.id)));
        workspace.change_undo_mark()?;
        reader.explain(workspace.run(move |it| it.restore(&present, &target, &logs, &past)).await)
    }
}

impl History {
    /// A sandbox that starts again makes a step even if it has the same files, which is nothing to undo.
    async fn before_last(&self) -> Result<Option<&Step>> {
        let mut last = self.present().ok_or_else(|| self.has_none())?;
        loop {
            let before = self.before(last)?;
            match (before, last.cause) {
                (None, StepCause::Start) => {
                    let message = format!(
                        "lease {} is as it started, so there is nothing to undo",
                        last.lease.id
                    );
                    return Err(Error::refusal(message, "name a step with --to"));
                }
                (Some(before), StepCause::Start) if self.are_alike(before, last).await? => {
                    last = before
                }
                _ => return Ok(before),
            }
        }
    }

    fn before_command(&self, step: &Step) -> Option<u64> {
        let is_within = |it: &&Step| it.cause == StepCause::Running && it.command == step.command;
        let mut earlier =
            self.steps.iter().rev().filter(|it| it.id < step.id && it.lease == step.lease);
        is_within(&step).then(|| earlier.find(|it| !is_within(it)))?.map(|it| it.id)
    }

    async fn are_alike(&self, one: &Step, other: &Step) -> Result<bool> {
        let [one, other] = [one, other].map(|step| Some(point(step)));
        self.read(move |logs| Ok(recorded(logs, one)?.has_files_of(&recorded(logs, other)?))).await
    }
}
