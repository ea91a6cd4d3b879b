//! The core on a clock and a sandbox that the tests control. The simulation runs it with the plugin.

mod bench;
mod only_copy;
mod platform;
mod rules;
mod schedules;
mod sleep;
mod spending;
mod unfetched;
