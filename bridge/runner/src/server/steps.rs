//! When steps are made: as a command ends, before the next begins, and now and then while any runs.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bridge_transfer::history::Look;
use bridge_wire::command::{Start, Tool};
use bridge_wire::history::{Cause, Recording};
use bridge_wire::ids::Generation;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::directory;
use super::runner::Runner;
use crate::command::Command;
use crate::history::{History, Occasion, command_line};
use crate::lock::lock;

const TICK: Duration = Duration::from_secs(60);
/// How long a command waits for the step before it. Its client allows 30 s beyond its timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

impl Runner {
    /// Begins a history, or goes on with the one that was asked for before.
    pub fn record_steps(self: &Arc<Self>, generation: Generation, asked: Option<Recording>) {
        let mut recorded = lock(&self.recorded);
        if recorded.as_ref().map(|(terms, _)| terms) == asked.as_ref() {
            return;
        }
        *recorded = asked.map(|asked| {
            let workspace = directory::inside(self.root.as_deref(), &asked.workspace);
            let owner = (generation, self.boot_id.clone());
            let history =
                History::new((&workspace, &asked.mounts), asked.most_bytes, self.folder(), owner);
            history.step(Look::Quick, || Occasion::START);
            let history = Arc::new(history);
            tokio::spawn(tick(self.clone(), Arc::downgrade(&history)));
            (asked, history)
        });
    }

    pub fn history(&self) -> Option<Arc<History>> {
        lock(&self.recorded).as_ref().map(|(_, history)| history.clone())
    }

    /// Records what has changed while no command ended.
    pub fn step_now(&self, look: Look) -> Option<oneshot::Receiver<()>> {
        self.history()?.step(look, || {
            let command = lock(&self.running).first().map(|(_, line, _)| line.clone());
            let cause = if command.is_some() { Cause::Running } else { Cause::Background };
            Occasion { cause, command, exit: None }
        })
    }

    /// For a command that is about to start. It may once the result has resolved, since it then can't
    /// spoil any earlier step.
    pub fn step_before(
        &self,
        command: &Command,
        start: &Start,
    ) -> impl Future<Output = ()> + use<> {
        let makes_step = !start.is_control && self.history().is_some();
        let earlier = makes_step.then(|| self.step_now(Look::Quick)).flatten();
        lock(&self.running)
            .extend(makes_step.then(|| (command.id.clone(), command_line(start), Instant::now())));
        async {
            if let Some(earlier) = earlier {
                _ = timeout(LONGEST_WAIT, earlier).await;
            }
        }
    }

    /// For a command that has just ended. Nothing waits for this but the next command.
    pub fn step_after(&self, command: &Command) {
        let ended = lock(&self.running).extract_if(.., |(id, ..)| *id == command.id).next();
        let Some(((_, line, _), history)) = ended.zip(self.history()) else { return };
        let cause = match command.tool {
            None => Cause::Command,
            Some(Tool::Restore { .. }) => Cause::Undo,
            Some(_) => Cause::Transfer,
        };
        let exit = || command.streams().output.exit().cloned();
        history.step(Look::Quick, || Occasion { cause, command: Some(line), exit: exit() });
    }
}

/// While no process is left, nothing can change but what has failed to be recorded.
async fn tick(runner: Arc<Runner>, history: Weak<History>) {
    loop {
        sleep(TICK).await;
        // A step was made as it started, and one in the middle of a short command is of no use.
        let youngest_age = || lock(&runner.running).last().map(|(.., since)| since.elapsed());
        while let Some(wait) = youngest_age().and_then(|age| TICK.checked_sub(age)) {
            sleep(wait).await;
        }
        let Some(history) = history.upgrade() else { return };
        let has_failed = history.outbox().borrow().trouble.is_some();
        if let Some(step) = (has_failed || !runner.alive.is_empty())
            .then(|| runner.step_now(Look::Thorough))
            .flatten()
        {
            _ = step.await;
        }
    }
}
