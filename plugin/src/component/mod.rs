//! The edge of the component: WIT exports and WASI imports, joined to the provider.

mod bindings;
mod console;
mod convert;
mod exports;
mod reactor;
mod specs;
mod wasi_platform;
