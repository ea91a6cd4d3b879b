//! What a bridge's sandboxes have cost.

use bridge_wire::lease::capability;
use bridge_wire::usage::{Grouping, Report};

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::api::send;
use crate::dialect::native::route::Route;
use crate::error::Result;

/// See WIT's `report`.
pub async fn report(call: &Call<'_>, since: u64, by: Grouping) -> Result<Report> {
    capabilities::require(call, &[capability::USAGE]).await?;
    let by = serde_json::json!(by);
    send(call, &Route::usage().with("since", since).with_optional("by", by.as_str()), &[]).await
}
