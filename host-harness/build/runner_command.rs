//! How the static runner is built. `cargo xtask package` has this file too, so both build the same.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Makes `cargo` build it for a musl target, and says where it will be. `target_dir` is the workspace's.
pub fn arrange(cargo: &mut Command, target: &str, target_dir: &Path) -> PathBuf {
    let target_dir = target_dir.join("static-runner");
    cargo.args(["build", "--locked", "--package", "bridge-runner", "--profile", "runner"]);
    cargo.args(["--target", target, "--target-dir"]).arg(&target_dir);
    if !target.starts_with(ARCH) || OS != "linux" {
        // The runner is all Rust, so the toolchain's own linker can link it from anywhere.
        let name = target.to_uppercase().replace('-', "_");
        cargo.env(format!("CARGO_TARGET_{name}_LINKER"), "rust-lld");
    }
    target_dir.join(target).join("runner/evermore-runner")
}
