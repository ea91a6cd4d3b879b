//! Formatting, lints and types.

use anyhow::Result;

use crate::node;
use crate::workspace::{cargo, run, target_dir};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

pub fn run_all() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    // In release, as the tests are, so that the build script's copy of wasmtime is built once.
    run(cargo().args(["clippy", "--release", "--locked", "--all-targets"]).args(DENY_WARNINGS))?;
    // The component's edge is compiled only for wasm.
    let wasm = [
        "clippy",
        "--locked",
        "--package",
        "plugin",
        "--profile",
        "component",
        "--target",
        "wasm32-wasip2",
        "--target-dir",
    ];
    run(cargo().args(wasm).arg(target_dir().join("release/component")).args(DENY_WARNINGS))?;
    node::install(".")?;
    node::script("lint")?;
    node::script("check")
}
