//! The core on Cloudflare: its policy there, and the wasm module that the Worker imports.

#[cfg(target_arch = "wasm32")]
mod calls;
#[cfg(target_arch = "wasm32")]
mod exports;
pub mod messages;
mod policy;

pub use policy::policy;
