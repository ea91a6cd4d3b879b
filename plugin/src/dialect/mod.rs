//! The kinds of bridge, and choosing between them.

mod interface;
pub mod native;
mod older;
pub mod sse;
pub mod stock;
pub mod v1;
mod watch;
pub mod wrapper;

pub use self::interface::{Dialect, is_another_kind};
use self::v1::V1;
use crate::call::Call;
use crate::error::Result;
use crate::link::RetryLimit;
use crate::types::description::Description;
use crate::types::lease::{Brand, DialectState, Lease};

/// In the order in which a bridge is asked whether it is one.
const DIALECTS: [&dyn Dialect; 4] = [&native::Native, &V1::EVERMORE, &V1::PAPERCLIP, &stock::Stock];

/// The dialect that a lease was acquired in.
pub fn of(lease: &Lease) -> &'static dyn Dialect {
    match lease.bridge {
        DialectState::Native { .. } => &native::Native,
        DialectState::V1 { brand: Brand::Evermore, .. } => &V1::EVERMORE,
        DialectState::V1 { brand: Brand::Paperclip, .. } => &V1::PAPERCLIP,
        DialectState::Stock { .. } => &stock::Stock,
        DialectState::Inherited => &v1::inherited::Inherited,
    }
}

/// Finds out which kind of bridge the config names.
pub async fn detect(
    call: &Call<'_>,
    limit: RetryLimit,
) -> Result<(&'static dyn Dialect, Description)> {
    let mut first = None;
    for dialect in DIALECTS {
        match dialect.describe(call, limit).await {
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
            act(detect(call, RetryLimit::FIRST_CONTACT).await?.0).await
        }
        result => result,
    }
}
