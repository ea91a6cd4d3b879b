//! The WIT `transfer`: the host's end of one conversation with the sandbox.

use bridge_transfer::{Limits, Mapping, Progress};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use wasmtime::component::Resource;
use wasmtime::format_err;

use super::streams::Streams;
use crate::bindings::imports::live::{self, HostTransfer};
use crate::bindings::{Problem, Totals};
use crate::console::Console;
use crate::runtime::{State, retyped};

type Outcome = oneshot::Receiver<Result<Totals, Problem>>;

/// A batch of paths to move. The component gets a handle to it and never sees a path.
pub struct Transfer {
    job: Option<Job>,
    running: Option<Outcome>,
}

enum Job {
    Batch(Batch),
    /// Some other thread is at the far end of this console already.
    Elsewhere(Console, Outcome),
}

struct Batch {
    mappings: Vec<Mapping>,
    /// Set when the files come from the sandbox.
    pull_limits: Option<Limits>,
    progress: Box<dyn FnMut(Progress) + Send>,
}

impl Transfer {
    /// From this machine into the sandbox.
    pub fn push(mappings: Vec<Mapping>) -> Self {
        Self::new(mappings, None)
    }

    /// From the sandbox, which is not trusted, to this machine.
    pub fn pull(mappings: Vec<Mapping>, limits: Limits) -> Self {
        Self::new(mappings, Some(limits))
    }

    fn new(mappings: Vec<Mapping>, pull_limits: Option<Limits>) -> Self {
        let batch = Batch { mappings, pull_limits, progress: Box::new(|_| {}) };
        Self { job: Some(Job::Batch(batch)), running: None }
    }

    pub(super) fn conducted_elsewhere(console: Console, outcome: Outcome) -> Self {
        Self { job: Some(Job::Elsewhere(console, outcome)), running: None }
    }

    pub fn on_progress(mut self, progress: impl FnMut(Progress) + Send + 'static) -> Self {
        if let Some(Job::Batch(batch)) = &mut self.job {
            batch.progress = Box::new(progress);
        }
        self
    }
}

impl Batch {
    fn start(self) -> (Console, Outcome) {
        let Self { mappings, pull_limits, mut progress } = self;
        let ((streams, console), (tell, outcome)) = (Streams::new(), oneshot::channel());
        tokio::task::spawn_blocking(move || {
            let result = streams.talk(&Handle::current(), None, |from, to| match pull_limits {
                Some(limits) => bridge_transfer::pull(&mappings, limits, from, to, &mut progress),
                None => bridge_transfer::push(&mappings, from, to, &mut progress),
            });
            drop(progress);
            let totals = result.map(|totals| Totals { files: totals.files, bytes: totals.bytes });
            _ = tell.send(totals.map_err(|(_, problem)| problem));
        });
        (console, outcome)
    }
}

impl HostTransfer for State {
    async fn open(
        &mut self,
        transfer: Resource<live::Transfer>,
    ) -> wasmtime::Result<Resource<live::Console>> {
        let transfer = self.table.get_mut::<Transfer>(&retyped(transfer))?;
        let job = transfer.job.take().ok_or_else(|| format_err!("a transfer was opened twice"))?;
        let (console, outcome) = match job {
            Job::Batch(batch) => batch.start(),
            Job::Elsewhere(console, outcome) => (console, outcome),
        };
        transfer.running = Some(outcome);
        let console = console.primed().await;
        Ok(retyped(self.table.push(console)?))
    }

    async fn finish(
        &mut self,
        transfer: Resource<live::Transfer>,
    ) -> wasmtime::Result<Result<Totals, Problem>> {
        let running = self.table.get_mut::<Transfer>(&retyped(transfer))?.running.take();
        Ok(running.ok_or_else(|| format_err!("a transfer that is not open was finished"))?.await?)
    }

    fn drop(&mut self, transfer: Resource<live::Transfer>) -> wasmtime::Result<()> {
        self.table.delete::<Transfer>(retyped(transfer))?;
        Ok(())
    }
}
