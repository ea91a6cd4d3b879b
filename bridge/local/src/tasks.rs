//! Tasks that are stopped together.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Tasks(watch::Sender<bool>);

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut stopped = self.0.subscribe();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = stopped.wait_for(|stopped| *stopped) => {}
                () = task => {}
            }
        });
    }

    /// Stops them all, and any spawned later. The future resolves once they have been dropped.
    pub fn stop(&self) -> impl Future<Output = ()> {
        self.0.send_replace(true);
        self.0.closed()
    }
}
