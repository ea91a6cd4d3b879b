//! Linux sandboxes for a Rust program, on Cloudflare or on this machine.
//!
//! A [`Provider`] is the loaded component, and an [`Environment`] is the provider with one config. A
//! [`Sandbox`] is the handle on one lease: open, run, sync, diff, pull, fork and close.
//!
#![doc = concat!("```no_run\n", include_str!("../docs/round_trip.rs"), "```")]
//!
//! Every WIT function is a method of [`Environment`], and [`FakeHost`] adds what a real host does
//! around them: it keeps secrets, saves configs and reads the log.

pub use host_conformance as conformance;
pub use host_sandbox::*;
