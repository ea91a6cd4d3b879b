//! The way from a transfer's thread to a leased sandbox: each conversation is a call of the plugin.

use std::cell::Cell;
use std::sync::Arc;

use bridge_transfer::{Conversation, Progress, Sandbox};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::streams::Streams;
use super::transfer::Offer;
use crate::bindings::{Lease, Totals};
use crate::environment::Environment;
use crate::error::Error;

pub type Watcher = Arc<dyn Fn(Progress) + Send + Sync>;

/// Which of the runner's programs answers.
#[derive(Clone, Copy)]
pub enum Errand {
    Transfer,
    /// To this step of a history, or with none to an empty workspace.
    Restore(Option<u64>),
}

pub struct Connection {
    pub errand: Errand,
    pub environment: Environment,
    pub lease: Lease,
    pub runtime: Handle,
    pub stop: CancellationToken,
    pub watcher: Watcher,
    /// The plugin's account of why the latest conversation failed.
    pub failure: Cell<Option<Error>>,
}

impl Sandbox for Connection {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), bridge_transfer::Error> {
        let (streams, console) = Streams::new();
        let (tell, told) = oneshot::channel();
        let environment = self.environment.clone();
        let lease = self.lease.clone();
        let errand = self.errand;
        let offer = Offer::new(|| (console, told));
        let call = self.runtime.spawn(async move {
            match errand {
                Errand::Transfer => environment.carry(&lease, offer, &[]).await.map(drop),
                Errand::Restore(step) => environment.carry_restore(&lease, offer, step).await,
            }
        });
        let (result, outcome) = match streams.talk(&self.runtime, &self.stop, conversation) {
            Ok(()) => (Ok(()), Ok(Totals { files: 0, bytes: 0 })),
            Err((error, problem)) => (Err(error), Err(problem)),
        };
        _ = tell.send(outcome);
        self.failure.set(self.runtime.block_on(call).ok().and_then(Result::err));
        result
    }

    fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    fn progress(&self, progress: Progress) {
        (self.watcher)(progress);
    }
}
