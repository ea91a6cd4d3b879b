//! Node and the npm packages that tests and linters need.

use std::fs;

use anyhow::{Result, ensure};

use crate::workspace::{command, root, run};

pub const HOW_TO_GET: &str =
    "put Node 24.11 or later on PATH (from nodejs.org, or conda-forge's nodejs=24)";

pub fn is_recent() -> bool {
    let check = "const [major, minor] = process.versions.node.split('.').map(Number); process.exit(major * 1000 + minor >= 24011 ? 0 : 1)";
    command("node").args(["-e", check]).output().is_ok_and(|output| output.status.success())
}

/// Installs the packages of `folder`'s lock file, unless they are installed already.
pub fn install(folder: &str) -> Result<()> {
    ensure!(is_recent(), "this needs Node: {HOW_TO_GET}");
    let folder = root().join(folder);
    let lock = fs::read(folder.join("package-lock.json"))?;
    let installed = folder.join("node_modules/.installed-lock");
    if fs::read(&installed).is_ok_and(|installed| installed == lock) {
        return Ok(());
    }
    // Stdout is kept for the task's own result.
    let mut npm = command("npm");
    npm.current_dir(&folder).args(["ci", "--no-audit", "--no-fund"]);
    eprint!("{}", String::from_utf8_lossy(&crate::workspace::output(&mut npm)?));
    Ok(fs::write(installed, lock)?)
}

/// Runs a script of the root package.
pub fn script(name: &str) -> Result<()> {
    run(command("npm").args(["run", name]))
}
