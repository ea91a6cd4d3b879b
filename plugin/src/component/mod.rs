//! The edge of the component: WIT exports and WASI imports, joined to the provider.

mod agents;
mod bindings;
mod calls;
mod console;
mod convert;
mod exports;
mod ports;
mod reactor;
mod snapshots;
mod specs;
mod usage;
mod wasi_platform;
