//! The Cloudflare sandbox provider: every decision about config, leases, retries and bridges.
//!
//! All of it is plain Rust over the traits in [`platform`], so it runs natively under test, on a
//! simulated clock and network. `component` joins it to WIT and WASI.
//!
//! Imports point one way: the operations ([`leases`], [`commands`], [`files`], [`register`] and
//! [`diagnosis`]) use [`dialect`], which uses [`link`] and [`types`].

pub mod call;
pub mod commands;
#[cfg(target_family = "wasm")]
mod component;
pub mod config;
pub mod diagnosis;
pub mod dialect;
pub mod error;
pub mod files;
pub mod inspection;
pub mod leases;
pub mod link;
pub mod manifest;
pub mod memory_console;
pub mod platform;
pub mod register;
pub mod specs;
pub mod types;

pub use types::lease;
