//! Builds a package of this workspace for another target, with a cargo of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The package's library as a wasm file.
pub fn build_wasm(root: &Path, out: &Path, package: &str, target: &str) -> Result<Vec<u8>> {
    ensure_target(target)?;
    // Beside `build/`, where `cargo build` and `cargo clippy` both find it.
    let target_dir = out.ancestors().nth(3).unwrap_or(out).join("component");
    let mut cargo = cargo(root)?;
    cargo
        .args(["rustc", "--locked", "--package", package, "--crate-type", "cdylib"])
        .args(["--profile", "component", "--target", target, "--target-dir"])
        .arg(&target_dir)
        // The linker would pad every call and address to five bytes, which is 8% of the code.
        .args(["--", "-C", "link-arg=--compress-relocations"]);
    if !cargo.status()?.success() {
        eprintln!("{package} did not build for {target}");
        std::process::exit(1);
    }
    let file = format!("component/{}.wasm", package.replace('-', "_"));
    Ok(fs::read(target_dir.join(target).join(file))?)
}

pub fn cargo(root: &Path) -> Result<Command> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root);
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
    Ok(cargo)
}

/// `cargo install --git` reads no toolchain file, so the build adds the target itself.
pub fn ensure_target(target: &str) -> Result<()> {
    let rustc = env::var("RUSTC")?;
    let libraries =
        Command::new(rustc).args(["--print", "target-libdir", "--target", target]).output()?;
    let libraries = PathBuf::from(String::from_utf8(libraries.stdout)?.trim());
    if !libraries.exists() {
        _ = Command::new("rustup").args(["target", "add", target]).status();
    }
    if libraries.exists() {
        return Ok(());
    }
    Err(format!("the {target} target is missing and could not be added: run `rustup target add {target}`, or install your system's package of Rust's standard library for it").into())
}

/// `inputs` are what the package is built from, besides what every package is.
pub fn rerun_if_changed(root: &Path, inputs: &[&str]) {
    for input in ["Cargo.lock", "Cargo.toml", "bridge/wire"].iter().chain(inputs) {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
}

pub fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    Ok(fs::write(path, content)?)
}
