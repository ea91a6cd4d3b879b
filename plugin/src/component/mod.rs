//! The edge of the component: WIT exports and WASI imports, joined to the provider.

mod agents;
mod calls;
mod console;
mod convert;
mod exports;
mod history;
mod leases;
mod ports;
mod reactor;
mod register;
mod requests;
mod snapshots;
mod usage;
mod wasi_platform;
