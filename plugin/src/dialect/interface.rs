//! What every dialect does.

use async_trait::async_trait;
use bridge_wire::command::Start;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::LeaseId;

use crate::call::Call;
use crate::error::{Error, Result};
use crate::link::{self, Attempt, RetryLimit};
use crate::platform::Console;
use crate::types::grant::{Grant, Order};
use crate::types::lease::Lease;
use crate::wit::{Bridge, Ending, Status, Tenure};

/// How to speak to one kind of bridge. What a bridge can't do is an error, or a logged fallback.
#[async_trait(?Send)]
pub trait Dialect {
    /// What the bridge is. Another kind of bridge makes this fail with [`link::Failure::Foreign`].
    async fn describe(&self, call: &Call<'_>, limit: RetryLimit) -> Attempt<Bridge>;
    /// Sends one harmless request without the token.
    async fn ask_as_stranger(&self, call: &Call<'_>) -> Attempt<()>;
    async fn refuses_strangers(&self, call: &Call<'_>, limit: RetryLimit) -> Attempt<bool> {
        match link::persist(call, limit, async || self.ask_as_stranger(call).await).await {
            Err(failure) if failure.is(ErrorCode::Unauthorized) => Ok(true),
            answer => answer.map(|()| false),
        }
    }
    /// Another kind of bridge makes this fail with the code `not_a_bridge`.
    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant>;
    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease>;
    async fn resume(&self, call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant>;
    /// Leaves the sandbox for a later run.
    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending>;
    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending>;
    /// Creates a folder with its parents, and gives its path as commands see it.
    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String>;
    /// `start` has been checked, and has no stdin yet.
    async fn execute(
        &self,
        call: &Call<'_>,
        lease: &Lease,
        start: Start,
        console: &dyn Console,
    ) -> Result<Status>;
}

/// Whether what answered is not the kind of bridge that was asked.
pub fn is_another_kind(error: &Error) -> bool {
    error.code == "not_a_bridge"
}
