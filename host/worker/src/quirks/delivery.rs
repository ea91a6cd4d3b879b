//! A copy back that has been handed to the host, until the host has applied it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use host_sandbox::Result;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::checkout::Checkout;
use super::excluded::Excluded;
use super::turns::Turn;

const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// How long a host that never says that it is done keeps other runs from the folder.
const PATIENCE: Duration = Duration::from_secs(120);

/// The project's folder, of which a workspace had all files and no other work when its run ended.
#[derive(Clone)]
pub struct Settled(pub PathBuf);

pub struct Delivery {
    /// None for a project that is in no repository.
    pub checkout: Option<Checkout>,
    /// The files whose version by the agent is not in the copy.
    pub not_taken: Vec<PathBuf>,
    /// Set if the copy is the workspace as it is, with nothing of the operator's put in.
    pub settled: Option<Settled>,
    excluded: Excluded,
    clashing: OnceCell<Result<Vec<PathBuf>>>,
}

impl Delivery {
    pub fn new(
        checkout: Option<Checkout>,
        not_taken: Vec<PathBuf>,
        excluded: Excluded,
        settled: Option<Settled>,
    ) -> Arc<Self> {
        Arc::new(Self { checkout, not_taken, settled, excluded, clashing: OnceCell::new() })
    }

    /// Keeps the folder's turn until the host has removed `copy`, as it does once it has applied that.
    pub fn finish_after(self: Arc<Self>, copy: PathBuf, turn: Turn) {
        tokio::spawn(async move {
            let applied = async {
                while copy.exists() && !self.clashing.initialized() {
                    sleep(LOOK_AGAIN).await;
                }
            };
            if timeout(PATIENCE, applied).await.is_ok() {
                _ = self.finish().await;
            }
            drop(turn);
        });
    }

    /// Puts the checkout right, once. Gives the files that are not as the agent has committed them.
    pub async fn finish(&self) -> Result<Vec<PathBuf>> {
        let put_right = async || match &self.checkout {
            Some(checkout) => checkout.put_right(&self.excluded).await,
            None => Ok(Vec::new()),
        };
        self.clashing.get_or_init(put_right).await.clone()
    }
}
