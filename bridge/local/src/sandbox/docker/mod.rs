//! Docker, or Podman through the same API.

pub mod config;
mod context;
pub mod engine;
pub mod files;
pub mod image;
pub mod strays;
mod volumes;
