//! The kinds of bridge, behind one interface.

pub mod native;
mod older;
pub mod sse;
pub mod stock;
pub mod v1;
pub mod wrapper;

use async_trait::async_trait;
use bridge_wire::command::Start;
use bridge_wire::ids::LeaseId;

use self::v1::V1;
use crate::call::Call;
use crate::commands::Status;
use crate::diagnosis::Description;
use crate::error::{Error, Result};
use crate::lease::{Bridge, Lease};
use crate::leases::{Ending, Grant, Order, Tenure};
use crate::link::{Failure, Patience};
use crate::platform::Console;

/// How to speak to one kind of bridge. What a bridge can't do is an error, or a logged fallback.
#[async_trait(?Send)]
pub trait Dialect {
    /// A failure in words that suit this kind of bridge.
    fn explain(&self, call: &Call<'_>, failure: Failure) -> Error {
        failure.into_error(call)
    }
    /// What the bridge is. Another kind of bridge makes this fail with [`Failure::Foreign`].
    async fn describe(
        &self,
        call: &Call<'_>,
        patience: Patience,
    ) -> std::result::Result<Description, Failure>;
    async fn refuses_strangers(&self, call: &Call<'_>) -> Result<bool>;
    /// Another kind of bridge makes this fail with the code `not_a_bridge`.
    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant>;
    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease>;
    async fn resume(&self, call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant>;
    /// When to renew again, in milliseconds.
    async fn renew(&self, call: &Call<'_>, lease: &Lease) -> Result<Option<u64>>;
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

/// In the order in which a bridge is asked whether it is one.
const DIALECTS: [&dyn Dialect; 4] = [&native::Native, &V1::Evermore, &V1::Paperclip, &stock::Stock];

/// The dialect that a lease was acquired in.
pub fn of(lease: &Lease) -> &'static dyn Dialect {
    match lease.bridge {
        Bridge::Native { .. } => &native::Native,
        Bridge::V1 { brand: V1::Evermore, .. } => &V1::Evermore,
        Bridge::V1 { brand: V1::Paperclip, .. } => &V1::Paperclip,
        Bridge::Stock { .. } => &stock::Stock,
        Bridge::Inherited => &v1::inherited::Inherited,
    }
}

/// Finds out which kind of bridge the config names.
pub async fn detect(
    call: &Call<'_>,
    patience: Patience,
) -> Result<(&'static dyn Dialect, Description)> {
    let mut first = None;
    for dialect in DIALECTS {
        match dialect.describe(call, patience).await {
            Ok(description) => return Ok((dialect, description)),
            Err(failure) => {
                let error = dialect.explain(call, failure);
                if !is_another_kind(&error) {
                    return Err(error);
                }
                first.get_or_insert(error);
            }
        }
    }
    Err(first.expect("there is at least one dialect"))
}

/// Does `act` on our own bridge, which then costs no round trip to recognise, or else on whichever
/// kind the bridge turns out to be.
pub async fn on_any<T>(call: &Call<'_>, act: impl AsyncFn(&dyn Dialect) -> Result<T>) -> Result<T> {
    match act(&native::Native).await {
        Err(error) if is_another_kind(&error) => {
            act(detect(call, Patience::FIRST_CONTACT).await?.0).await
        }
        result => result,
    }
}

/// Whether what answered is not the kind of bridge that was asked.
pub fn is_another_kind(error: &Error) -> bool {
    error.code == "not_a_bridge"
}
