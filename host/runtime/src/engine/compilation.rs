//! The settings that the build script compiles with, which the running engine must share.

pub fn config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true);
    // Only native debuggers and profilers read these, and registering them slows every start.
    config.native_unwind_info(false);
    config
}
