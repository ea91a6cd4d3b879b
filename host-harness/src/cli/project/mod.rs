//! A project's own sandbox: finding it, what `sandbox.toml` asks of it, and getting it ready.

pub mod choice;
mod file;
mod folder;
pub mod keys;
pub mod network;
mod opening;
pub mod ready;
pub mod record;
pub mod sending;
mod services;
mod setup;
pub mod site;
pub mod trust;
pub mod wanted;
