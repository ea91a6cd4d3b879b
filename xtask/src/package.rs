//! Builds the npm package: `npm/`, with the binaries, the component and the bridge template added.

#[path = "../../host-harness/build/runner_command.rs"]
mod runner_command;

use std::env::consts::{ARCH, OS};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::workspace::{build_harness, cargo, command, output, root, run, target_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// As Node names them.
const PLATFORMS: [&str; 4] = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64"];
/// Cloudflare's containers are x86-64, whatever builds the package.
const RUNNER_TARGET: &str = "x86_64-unknown-linux-musl";

#[derive(clap::Args, Default)]
pub struct Options {
    /// Take each DIR/<platform>-<arch>/host-harness, this machine's among them, and build none
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    /// Take this static x86-64 runner, and build none
    #[arg(long, value_name = "FILE")]
    runner: Option<PathBuf>,
}

/// Builds `target/package-npm/`, and gives the path of its tarball.
pub fn build(options: &Options) -> Result<PathBuf> {
    output(command("npm").arg("--version"))
        .context("packing needs npm, which comes with Node.js")?;
    let package = target_dir().join("package-npm");
    if package.exists() {
        fs::remove_dir_all(&package)
            .with_context(|| format!("can't remove {}", package.display()))?;
    }
    copy_sources("npm", &package)?;
    copy_sources("bridge/cloudflare", &package.join("bridge-template"))?;
    for name in ["LICENSE", "manifest.json"] {
        copy(&root().join(name), &package.join(name), 0o644)?;
    }

    let harness = add_binaries(options.binaries.as_deref(), &package.join("bin"))?;
    let built_in: Value = serde_json::from_slice(&output(command(&harness).arg("manifest"))?)?;
    let committed: Value = serde_json::from_slice(&fs::read(package.join("manifest.json"))?)?;
    ensure!(built_in == committed, "manifest.json is stale; run `cargo xtask generate`");
    fs::write(package.join("plugin.wasm"), output(command(&harness).arg("component"))?)?;

    let core = package.join("bridge-template/core");
    fs::create_dir_all(&core)?;
    fs::write(core.join("leases.wasm"), output(command(&harness).arg("lease-core"))?)?;

    let runner = options.runner.clone().map_or_else(build_runner, Ok)?;
    copy(&runner, &package.join("bridge-template/runner/evermore-runner"), 0o755)?;
    pack(&package)
}

/// Copies a folder of the checkout, without what was installed, built or kept secret in it.
fn copy_sources(folder: &str, to: &Path) -> Result<()> {
    let from = root().join(folder);
    let files = if root().join(".git").exists() {
        let listing =
            String::from_utf8(output(command("git").current_dir(&from).args(["ls-files", "-z"]))?)?;
        listing.split_terminator('\0').map(PathBuf::from).collect()
    } else {
        let local = ["node_modules", ".wrangler", ".dev.vars", ".env"];
        files_under(&from, &|name| !local.iter().any(|prefix| name.starts_with(prefix)))?
    };
    for file in files {
        // npm drops a .gitignore when it packs, and renames one when it installs.
        let name = if file.ends_with(".gitignore") {
            file.with_file_name("gitignore")
        } else {
            file.clone()
        };
        copy(&from.join(file), &to.join(name), 0o644)?;
    }
    Ok(())
}

/// Fills `bin`, and gives the binary in it that runs on this machine.
fn add_binaries(given: Option<&Path>, bin: &Path) -> Result<PathBuf> {
    let here = format!(
        "{}-{}",
        OS.replace("macos", "darwin"),
        ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")
    );
    let harness = bin.join(&here).join("host-harness");
    let Some(given) = given else {
        copy(&build_harness()?, &harness, 0o755)?;
        run(command("strip").arg(&harness))?;
        return Ok(harness);
    };
    for entry in fs::read_dir(given).with_context(|| format!("can't read {}", given.display()))? {
        let platform = entry?.file_name();
        if !PLATFORMS.iter().any(|known| platform == *known) {
            bail!(
                "{} names no platform; use {}",
                given.join(platform).display(),
                PLATFORMS.join(", ")
            );
        }
        let file = Path::new(&platform).join("host-harness");
        copy(&given.join(&file), &bin.join(&file), 0o755)?;
    }
    ensure!(
        harness.exists(),
        "{} has no {here}/host-harness, which plugin.wasm is taken from",
        given.display()
    );
    Ok(harness)
}

/// Builds the static runner, and gives its path.
pub fn build_runner() -> Result<PathBuf> {
    let libraries =
        output(command("rustc").args(["--print", "target-libdir", "--target", RUNNER_TARGET]))?;
    if !Path::new(String::from_utf8(libraries)?.trim_end()).exists() {
        run(command("rustup").args(["target", "add", RUNNER_TARGET])).with_context(|| {
            format!("the runner needs Rust's standard library for {RUNNER_TARGET}")
        })?;
    }
    let mut build = cargo();
    let built = runner_command::arrange(&mut build, RUNNER_TARGET, &target_dir());
    run(&mut build).map(|()| built)
}

/// Makes the tarball, and checks that npm left nothing out of it.
fn pack(package: &Path) -> Result<PathBuf> {
    let mut npm = command("npm");
    npm.current_dir(package)
        .args(["pack", "--json", "--loglevel", "error", "--pack-destination"])
        .arg(target_dir());
    let report: Value = serde_json::from_slice(&output(&mut npm)?)
        .context("can't read what `npm pack` reported")?;
    // A list of one package, or in later versions of npm a map of one.
    let report = report
        .get(0)
        .or_else(|| report.as_object()?.values().next())
        .context("npm packed nothing")?;
    ensure!(
        report["version"] == VERSION,
        "npm/package.json has version {}, not {VERSION}",
        report["version"]
    );
    let packed = report["files"].as_array().context("`npm pack` listed no files")?;
    for file in files_under(package, &|_| true)? {
        let found = packed.iter().any(|entry| entry["path"].as_str().map(Path::new) == Some(&file));
        ensure!(
            found,
            "npm left {} out of the tarball; rename it, or list it in npm/package.json",
            file.display()
        );
    }
    Ok(target_dir().join(report["filename"].as_str().context("`npm pack` named no tarball")?))
}

/// The files under `folder`, relative to it, leaving out each file or folder whose name isn't wanted.
fn files_under(folder: &Path, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("can't read {}", folder.display()))? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if !wanted(&name.to_string_lossy()) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            files.extend(
                files_under(&entry.path(), wanted)?.into_iter().map(|file| name.join(file)),
            );
        } else {
            files.push(name);
        }
    }
    Ok(files)
}

fn copy(from: &Path, to: &Path, mode: u32) -> Result<()> {
    to.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::copy(from, to))
        .and_then(|_| fs::set_permissions(to, Permissions::from_mode(mode)))
        .with_context(|| format!("can't copy {} to {}", from.display(), to.display()))
}
