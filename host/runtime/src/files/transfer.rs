//! The WIT `transfer`: the host's end of one conversation with the sandbox.

use bridge_transfer::{Format, Limits, Mapping, pull, push};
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

/// A batch of paths to move.
pub struct Transfer {
    mappings: Vec<Mapping>,
    /// Set when the files come from the sandbox.
    pull_limits: Option<Limits>,

    format: Format,
}

/// What the component gets a handle to. It never sees a path.
pub(super) struct Offer {
    open: Option<Box<dyn FnOnce() -> (Console, Outcome) + Send>>,
    running: Option<Outcome>,
}

impl Offer {
    pub fn new(open: impl FnOnce() -> (Console, Outcome) + Send + 'static) -> Self {
        Self { open: Some(Box::new(open)), running: None }
    }
}

impl Transfer {
    /// From this machine into the sandbox.
    pub fn push(mappings: Vec<Mapping>) -> Self {
        Self { mappings, pull_limits: None, format: Format::default() }
    }

    /// From the sandbox, which is not trusted, to this machine.
    pub fn pull(mappings: Vec<Mapping>, limits: Limits) -> Self {
        Self { mappings, pull_limits: Some(limits), format: Format::default() }
    }

    /// By the time that it has failed, `successor` has the same work in another format, if that is
    /// worth a try. An offer can be opened only once, so that takes another call of the plugin.
    pub(super) fn start(self, successor: oneshot::Sender<Self>) -> (Console, Outcome) {
        let (streams, console) = Streams::new();
        let (tell, outcome) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let result =
                streams.talk(&Handle::current(), &Default::default(), |from, to| {
                    match self.pull_limits {
                        Some(limits) => {
                            pull(&self.mappings, self.format, limits, from, to, &mut |_| {})
                        }
                        None => push(&self.mappings, self.format, from, to, &mut |_| {}),
                    }
                });
            match result.as_ref().err().and_then(|(error, _)| self.format.after(error)) {
                Some(format) => _ = successor.send(Self { format, ..self }),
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
        let offer = self.table.get_mut::<Offer>(&retyped(transfer))?;
        let open = offer.open.take().ok_or_else(|| format_err!("a transfer was opened twice"))?;
        let (console, outcome) = open();
        offer.running = Some(outcome);
        let console = console.primed().await;
        Ok(retyped(self.table.push(console)?))
    }

    async fn finish(
        &mut self,
        transfer: Resource<live::Transfer>,
    ) -> wasmtime::Result<Result<Totals, Problem>> {
        let running = self.table.get_mut::<Offer>(&retyped(transfer))?.running.take();
        Ok(running.ok_or_else(|| format_err!("a transfer that is not open was finished"))?.await?)
    }

    fn drop(&mut self, transfer: Resource<live::Transfer>) -> wasmtime::Result<()> {
        self.table.delete::<Offer>(retyped(transfer))?;
        Ok(())
    }
}
