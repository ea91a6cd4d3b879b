//! Keeping a held lease alive.

use std::time::Duration;

use host_runtime::ErrorKind::{InvalidConfig, InvalidRequest, LeaseLost};
use host_runtime::{Environment, Error, Lease, Severity};
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// The pause after a renewal that failed in spite of the plugin's own retries.
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// Failures in a row after which the lease has surely ended, or the config is plainly wrong.
const GIVE_UP_AFTER: u32 = 200;

/// Renews a lease through the component until it is dropped, or the lease is no longer held.
pub struct Renewal {
    task: JoinHandle<()>,
    environment: watch::Sender<Environment>,
}

impl Renewal {
    /// The first renewal comes after `first_in_ms`, as a grant gives it.
    pub fn start(environment: Environment, lease: Lease, first_in_ms: u64) -> Self {
        let (environment, latest) = watch::channel(environment);
        let task = tokio::spawn(async move {
            let mut pause = Duration::from_millis(first_in_ms);
            let mut failures = 0;
            while failures < GIVE_UP_AFTER {
                tokio::time::sleep(pause).await;
                let environment = latest.borrow().clone();
                match environment.renew(&lease).await {
                    Ok(Some(ms)) => {
                        pause = Duration::from_millis(ms).max(SHORTEST_PAUSE);
                        failures = 0;
                    }
                    Ok(None) => return,
                    Err(Error { kind: LeaseLost | InvalidConfig | InvalidRequest, .. }) => return,
                    Err(error) => {
                        if failures == 0 {
                            environment.log(
                                Severity::Warning,
                                &format!("lease {} could not be renewed: {error}", lease.id),
                            );
                        }
                        pause = AFTER_FAILURE;
                        failures += 1;
                    }
                }
            }
        });
        Self { task, environment }
    }

    /// What the next renewal will be made with.
    pub fn environment(&self) -> Environment {
        self.environment.borrow().clone()
    }

    /// Makes later renewals with this config, which may have a newer token.
    pub fn switch_to(&self, environment: &Environment) {
        self.environment.send_replace(environment.clone());
    }

    /// Whether it has stopped by itself.
    pub fn is_over(&self) -> bool {
        self.task.is_finished()
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        self.task.abort();
    }
}
