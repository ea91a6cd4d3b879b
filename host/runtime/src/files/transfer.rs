//! The WIT `transfer`: the host's end of one conversation with the sandbox.

use bridge_transfer::{Format, Limits, Mapping, Progress, pull, push};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use wasmtime::component::Resource;
use wasmtime::format_err;

use super::streams::Streams;
use crate::bindings::imports::live::{self, HostTransfer};
use crate::bindings::{Problem, Totals};
use crate::console::Console;
use crate::engine::{State, retyped};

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
    format: Format,
    /// Takes the transfer that should follow this one, if this fails in a way that another may not.
    successor: Option<oneshot::Sender<Transfer>>,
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
        let progress = Box::new(|_| {});
        let format = Format::default();
        Self::of(Batch { mappings, pull_limits, progress, format, successor: None })
    }

    fn of(batch: Batch) -> Self {
        Self { job: Some(Job::Batch(batch)), running: None }
    }

    pub(super) fn conducted_elsewhere(console: Console, outcome: Outcome) -> Self {
        Self { job: Some(Job::Elsewhere(console, outcome)), running: None }
    }

    /// By the time that this has failed, the result has the same work in another format, if that is
    /// worth a try. A transfer can be opened only once, so it takes another call of the plugin.
    pub(crate) fn successor(&mut self) -> oneshot::Receiver<Self> {
        let (give, successor) = oneshot::channel();
        if let Some(Job::Batch(batch)) = &mut self.job {
            batch.successor = Some(give);
        }
        successor
    }

    pub fn on_progress(mut self, progress: impl FnMut(Progress) + Send + 'static) -> Self {
        if let Some(Job::Batch(batch)) = &mut self.job {
            batch.progress = Box::new(progress);
        }
        self
    }
}

impl Batch {
    fn start(mut self) -> (Console, Outcome) {
        let (streams, console) = Streams::new();
        let (tell, outcome) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let result = streams.talk(&Handle::current(), None, |from, to| {
                let mappings = &self.mappings;
                let format = self.format;
                let progress = &mut self.progress;
                match self.pull_limits {
                    Some(limits) => pull(mappings, format, limits, from, to, progress),
                    None => push(mappings, format, from, to, progress),
                }
            });
            let next = result.as_ref().err().and_then(|(error, _)| self.format.after(error));
            match next.zip(self.successor.take()) {
                Some((format, give)) => _ = give.send(Transfer::of(Self { format, ..self })),
                None => drop(self),
            }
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
