//! The Cloudflare sandbox provider: every decision about config, leases, retries and bridges.
//!
//! All of it is plain Rust over the traits in [`platform`], so it runs natively under test, on a
//! simulated clock and network. `component` joins it to the host and to WASI.
//!
//! Imports point one way: the operations ([`leases`], [`commands`], [`snapshots`] and the like) use
//! [`dialect`], which uses [`link`], [`types`] and [`wit`].

pub mod agents;
pub mod bounds;
pub mod call;
mod capabilities;
pub mod commands;
#[cfg(target_family = "wasm")]
mod component;
pub mod config;
pub mod connections;
pub mod diagnosis;
pub mod dialect;
pub mod error;
pub mod files;
pub mod forks;
pub mod history;
pub mod ingress;
pub mod inspection;
pub mod known_agents;
pub mod leases;
pub mod link;
pub mod manifest;
pub mod memory_console;
mod mismatch;
pub mod network;
mod orders;
pub mod platform;
pub mod previews;
pub mod register;
pub mod runs;
mod secrets;
pub mod sleeping;
pub mod snapshots;
pub mod types;
mod under_way;
mod unfetched;
pub mod usage;
pub mod wit;
