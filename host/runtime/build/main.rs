//! Builds the component, and compiles it to machine code so that no start has to.

use std::path::{Path, PathBuf};
use std::{env, fs};

#[path = "../src/engine/compilation.rs"]
mod compilation;
mod nested;

use nested::{Result, write_if_changed};

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error}");
    }
}

fn build() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let inputs = ["bridge/runner/src/login.sh", "plugin/Cargo.toml", "plugin/src", "wit"];
    nested::rerun_if_changed(&root, &inputs);
    let wasm = nested::build_wasm(&root, &out, "plugin", "wasm32-wasip2")?;
    if is_precompiled(&out, &wasm) {
        return Ok(());
    }
    // Naming the target keeps this machine's own CPU features out of the code.
    let mut config = compilation::config();
    config.target(&env::var("TARGET")?)?;
    write_if_changed(
        &out.join("plugin.cwasm"),
        &wasmtime::Engine::new(&config)?.precompile_component(&wasm)?,
    )?;
    Ok(fs::write(out.join("plugin.wasm"), &wasm)?)
}

/// Whether this very build script has compiled this very component before.
fn is_precompiled(out: &Path, wasm: &[u8]) -> bool {
    let modified = |path: PathBuf| path.metadata()?.modified();
    let times = (env::current_exe().and_then(modified), modified(out.join("plugin.wasm")));
    matches!(times, (Ok(script), Ok(component)) if script < component)
        && fs::read(out.join("plugin.wasm")).is_ok_and(|old| old == wasm)
}
