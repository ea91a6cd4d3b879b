//! Tasks that are stopped together.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Tasks(watch::Sender<bool>);

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stoppable(task));
    }

    /// The task as one of these, for the caller to run. It gives None if it was stopped.
    pub fn stoppable<F: Future>(
        &self,
        task: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        let mut stopped = self.0.subscribe();
        async move {
            tokio::select! {
                biased;
                Ok(()) = async { stopped.wait_for(|stopped| *stopped).await.map(drop) } => None,
                output = task => Some(output),
            }
        }
    }

    /// Whether no task is under way, and nobody else has this value to start one with.
    pub fn is_unused(&self) -> bool {
        self.0.is_closed() && self.0.sender_count() == 1
    }

    /// Stops them all, and any spawned later. The future resolves once they have been dropped.
    pub fn stop(&self) -> impl Future<Output = ()> {
        self.0.send_replace(true);
        self.0.closed()
    }
}
