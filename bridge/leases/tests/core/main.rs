//! The core on a clock and a sandbox that the tests control. The simulation runs it with the plugin.

mod acquiring;
mod bench;
mod ending;
mod gateway;
mod history;
mod holders;
mod old_routes;
mod only_copy;
mod platform;
mod replies;
mod requests;
mod rules;
mod schedules;
mod sleep;
mod spending;
mod unfetched;
