//! Builds the runner as a static program, which the binary holds and puts in containers.

use std::path::Path;
use std::{env, fs};

use crate::nested::{self, Result};
use crate::runner_command;

/// Names a static runner of this same source, to take in place of building one.
const PREBUILT: &str = "HOST_HARNESS_STATIC_RUNNER";

/// The program's bytes. There are none where there is no local bridge, or no musl to link with: all
/// but `--image` works then.
pub fn build(root: &Path, out: &Path) -> Result<Vec<u8>> {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    if let Some(path) = env::var_os(PREBUILT) {
        println!("cargo::rerun-if-changed={}", path.display());
        return fs::read(path).map_err(|error| format!("{PREBUILT}: {error}").into());
    }
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return Ok(Vec::new());
    }
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    let target = format!("{architecture}-unknown-linux-musl");
    if let Err(error) = nested::ensure_target(&target) {
        println!("cargo::warning=`--image` will not work, since {error}");
        return Ok(Vec::new());
    }
    let mut cargo = nested::cargo(root)?;
    let built = runner_command::arrange(&mut cargo, &target, out.ancestors().nth(4).unwrap_or(out));
    if !cargo.status()?.success() {
        // Cargo shows what a build script printed only if it fails in this way.
        eprintln!("the static runner did not build");
        std::process::exit(1);
    }
    Ok(fs::read(built)?)
}
