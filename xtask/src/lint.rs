//! Formatting, lints and types.

use anyhow::Result;

use crate::node;
use crate::workspace::{cargo, run, target_dir};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

pub fn run_all() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    // In release, as the tests are, so that the build script's copy of wasmtime is built once.
    run(cargo().args(["clippy", "--release", "--locked", "--all-targets"]).args(DENY_WARNINGS))?;
    // The edges of the component and of the lease core are compiled only for wasm.
    let wasm = "clippy --locked -p plugin -p bridge-leases -p trespasser --profile component --target wasm32-wasip2 --target-dir";
    run(cargo()
        .args(wasm.split(' '))
        .arg(target_dir().join("release/component"))
        .args(DENY_WARNINGS))?;
    // The fuzz targets are a workspace of their own.
    let fuzz = ["--manifest-path", "fuzz/Cargo.toml"];
    run(cargo().args(["fmt", "--check"]).args(fuzz))?;
    run(cargo().args(["clippy", "--locked"]).args(fuzz).args(DENY_WARNINGS))?;
    node::install(".")?;
    node::script("lint")?;
    node::script("check")
}
