//! Builds what the binary holds: the component, also compiled to machine code so that no start has
//! to, and the bridge template with its lease core.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

#[path = "../src/runtime/compilation.rs"]
mod compilation;
mod nested;
mod runner_command;
mod static_runner;
mod template;

use nested::Result;

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error}");
    }
}

fn build() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in [
        "Cargo.lock",
        "Cargo.toml",
        "bridge/leases/Cargo.toml",
        "bridge/leases/src",
        "bridge/runner/src/login.sh",
        "bridge/wire",
        "plugin/Cargo.toml",
        "plugin/src",
        "wit",
    ] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    write_if_changed(&out.join("template.rs"), template::table(&root)?.as_bytes())?;
    // Each of the two ends in a long step that uses one core.
    thread::scope(|scope| {
        let runner = scope.spawn(|| static_runner::build(&root, &out));
        build_wasm_parts(&root, &out)?;
        let runner = runner.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        write_if_changed(&out.join("evermore-runner"), &runner)
    })
}

fn build_wasm_parts(root: &Path, out: &Path) -> Result<()> {
    let core = nested::build_wasm(root, out, "bridge-leases", "wasm32-unknown-unknown")?;
    write_if_changed(&out.join("leases.wasm"), &core)?;
    let wasm = nested::build_wasm(root, out, "plugin", "wasm32-wasip2")?;
    if is_precompiled(out, &wasm) {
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

fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    Ok(fs::write(path, content)?)
}
