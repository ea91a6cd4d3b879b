//! All that the worker does about the host's own ways, as seen in `paperclipai` 2026.916.1.
//!
//! The host tells a provider little about a run, so [`forms`] reads that from the commands it sends.
//! Any other command runs as it is. `tests/host/quirks.test.ts` fails when a quirk has gone.

mod archive;
mod blocking;
mod checkout;
mod commands;
mod conclusion;
mod copy_back;
mod delivery;
mod excluded;
mod forms;
mod git;
mod keys;
mod launch;
mod listing;
mod origin;
#[cfg(target_os = "linux")]
pub mod orphans;
mod protection;
mod relay;
mod route;
mod run;
mod runner;
mod session;
mod staging;
mod turns;
mod variables;

pub use self::commands::{Afterwards, Handling};
pub use self::forms::quoted;
pub use self::run::{Run, Runs};
