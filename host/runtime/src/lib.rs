//! Embeds the sandbox provider's component and acts as its host.
//!
//! A [`Provider`] is the loaded component, and an [`Environment`] is the provider with one config,
//! on which every WIT function is a method. [`FakeHost`] adds what a real host does around them.

mod agents;
mod bindings;
mod console;
mod engine;
mod environment;
mod error;
mod fake_host;
mod files;
mod history;
mod http;
mod leases;
mod observer;
mod ports;
mod provider;
mod records;
mod shell;
mod snapshots;
mod text;
mod usage;

pub use bindings::*;
pub use bridge_wire::frame::Stream;
pub use console::{Console, Event, Peer};
pub use environment::{Environment, Output, SLOW_CALL, Scope};
pub use error::{Error, ErrorKind, Result};
pub use fake_host::FakeHost;
pub use files::{Connection, Errand, Transfer, Watcher};
pub use observer::Observer;
pub use provider::Provider;
pub use records::word;
pub use text::{CAPTURE_BYTES, TextCapture, Utf8Decoder};
