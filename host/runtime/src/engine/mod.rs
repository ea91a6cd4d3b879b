//! wasmtime, set up so that a call has little authority and can cost only itself.

pub mod builtin;
mod compilation;
mod heap;
mod limits;
mod state;
mod ticker;

pub use compilation::config;
pub use limits::{CALLS, MEMORY_BYTES};
pub use state::{State, link, retyped};
pub use ticker::Ticker;
