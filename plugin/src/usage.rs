//! What a bridge's sandboxes have cost.

use bridge_wire::capability;
use bridge_wire::usage::Report;

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::route::Route;
use crate::error::Result;
use crate::wit::usage::Grouping;

/// See WIT's `report`.
pub async fn report(call: &Call<'_>, since: u64, by: Grouping) -> Result<Report> {
    let by = serde_json::json!(by);
    let route = Route::usage().with("since", since).with_optional("by", by.as_str());
    capabilities::ask(call, capability::USAGE, &route).await
}
