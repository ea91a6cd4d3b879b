//! Builds the component and compiles it to machine code, so that no start has to.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[path = "../src/runtime/compilation.rs"]
mod compilation;
mod template;

const WASM_TARGET: &str = "wasm32-wasip2";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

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
        "bridge/runner/src/login.sh",
        "bridge/wire",
        "plugin/Cargo.toml",
        "plugin/src",
        "wit",
    ] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    write_if_changed(&out.join("template.rs"), template::table(&root)?.as_bytes())?;
    ensure_target()?;
    let wasm = fs::read(build_component(&root, &out)?)?;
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

fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    Ok(fs::write(path, content)?)
}

/// `cargo install --git` reads no toolchain file, so the build adds the target itself.
fn ensure_target() -> Result<()> {
    let rustc = env::var("RUSTC")?;
    let libraries =
        Command::new(rustc).args(["--print", "target-libdir", "--target", WASM_TARGET]).output()?;
    let libraries = PathBuf::from(String::from_utf8(libraries.stdout)?.trim());
    if !libraries.exists() {
        _ = Command::new("rustup").args(["target", "add", WASM_TARGET]).status();
    }
    if libraries.exists() {
        return Ok(());
    }
    Err(format!("the {WASM_TARGET} target is missing and could not be added: run `rustup target add {WASM_TARGET}`, or install your system's package of Rust's standard library for it").into())
}

fn build_component(root: &Path, out: &Path) -> Result<PathBuf> {
    // Beside `build/`, where `cargo build` and `cargo clippy` both find it.
    let target_dir = out.ancestors().nth(3).unwrap_or(out).join("component");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(root)
        .args(["rustc", "--locked", "--package", "plugin", "--crate-type", "cdylib"])
        .args(["--profile", "component", "--target", WASM_TARGET, "--target-dir"])
        .arg(&target_dir);
    // These are meant for the outer build's target.
    for name in [
        "CARGO_BUILD_BUILD_DIR",
        "CARGO_BUILD_TARGET",
        "CARGO_ENCODED_RUSTFLAGS",
        "CARGO_INCREMENTAL",
        "RUSTC_WORKSPACE_WRAPPER",
        "RUSTC_WRAPPER",
        "RUSTFLAGS",
    ] {
        cargo.env_remove(name);
    }
    if !cargo.status()?.success() {
        eprintln!("the component did not build");
        std::process::exit(1);
    }
    Ok(target_dir.join(WASM_TARGET).join("component/plugin.wasm"))
}
