//! Builds what the binary holds: the bridge template with its lease core, and the static runner.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::{env, thread};

mod nested;
mod runner_command;
mod static_runner;
mod template;

use nested::{Result, write_if_changed};

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error}");
    }
}

fn build() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    nested::rerun_if_changed(&root, &["bridge/leases/Cargo.toml", "bridge/leases/src"]);
    write_if_changed(&out.join("template.rs"), template::table(&root)?.as_bytes())?;
    // Each of the two ends in a long step that uses one core.
    thread::scope(|scope| {
        let runner = scope.spawn(|| static_runner::build(&root, &out));
        let core = nested::build_wasm(&root, &out, "bridge-leases", "wasm32-unknown-unknown")?;
        write_if_changed(&out.join("leases.wasm"), &core)?;
        let runner = runner.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        write_if_changed(&out.join("evermore-runner"), &runner)
    })
}
