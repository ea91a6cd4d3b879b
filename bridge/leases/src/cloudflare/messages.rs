//! What the Worker can ask of the core. `cargo xtask generate` writes these types in TypeScript.

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::StopCause;
use bridge_wire::usage::Row;
use serde::{Deserialize, Serialize};

use crate::effects::Event;
use crate::limits::Variables;
use crate::response::Response;
use crate::routes::{Head, Listing};
use crate::usage::{Query, Whole};

/// The bytes beside a `Route` are the body. Those that come back from `Load`, and that go both ways
/// with `Step`, are the machine.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Call {
    Route { head: Head, has_body: bool },
    Refuse { path: String, error: ErrorBody },
    CheckSize { size: u64, limit: usize },
    Health { variables: Variables, live_leases: u32 },
    Page { variables: Variables, listing: Listing, found: Vec<(LeaseId, String)>, now: u64 },
    StopCause { exit_code: Option<i32>, message: String },
    Load { variables: Variables, id: LeaseId, record: Option<String>, vault: Option<String> },
    Visit { host: String, headers: Vec<(String, String)> },
    VisitPage { refusal: Response },
    Snapshots { variables: Variables, found: Vec<String>, now: u64 },
    Usage { variables: Variables, query: Query, rows: Vec<Row>, whole: Whole },
    Step { event: Box<Event>, now: u64 },
}

/// What the end of `monitor()` means.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Stop {
    pub cause: StopCause,
    /// False if all that was lost may be the connection to the container.
    pub sure: bool,
}
