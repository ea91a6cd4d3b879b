//! wasmtime, set up so that a call has little authority and can cost only itself.

pub mod builtin;
mod compilation;
mod heap;
mod state;
mod ticker;

pub use compilation::config;
pub use state::{MEMORY_BYTES, State, link, retyped};
pub use ticker::Ticker;
