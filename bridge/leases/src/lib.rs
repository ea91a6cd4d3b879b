//! Every rule about leases, for both bridges. It does no I/O and reads no clock.
//!
//! A bridge gives each HTTP request to [`routes::route`], which says what it is. It keeps one
//! [`Machine`] for each lease id, gives that machine [`Event`]s, and carries out the [`Effect`]s
//! that come back. The local bridge links this crate. The Worker on Cloudflare calls it as a wasm
//! module, through [`cloudflare`].

mod addresses;
pub mod cloudflare;
mod deadlines;
mod effects;
mod endpoint;
mod formats;
mod history;
mod holders;
mod ledger;
pub mod limits;
mod machine;
mod meter;
mod policy;
mod previews;
mod prices;
mod record;
mod request;
mod response;
pub mod routes;
mod sleep;
mod slots;
mod snapshot;
mod stops;
mod tasks;
pub mod usage;
mod vault;
mod view;

pub use deadlines::Backstop;
pub use effects::{
    Effect, Event, Launch, Level, Origin, Outcome, Output, Reply, RunnerCall, Source, Task,
};
pub use formats::Unreadable;
pub use ledger::Ledger;
pub use machine::Machine;
pub use policy::{MOST_LISTED_ENDED, Policy, REMEMBER_MS};
pub use prices::Prices;
pub use request::{Action, Request, Target};
pub use response::{Dialect, Response};
pub use slots::Slot;
