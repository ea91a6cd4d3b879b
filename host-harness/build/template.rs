//! Lists the files that `host-harness init` writes, so that the binary can hold them.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::nested::Result;

/// Named one by one, so that nothing installed or kept secret beside them can get in.
const WORKER: [&str; 7] = [
    ".dockerignore",
    "Dockerfile",
    "README.md",
    "package.json",
    "src",
    "tsconfig.json",
    "wrangler.jsonc",
];
const RUNNER_SOURCE: [&str; 10] = [
    "Cargo.lock",
    "Cargo.toml",
    "bridge/http/Cargo.toml",
    "bridge/http/src",
    "bridge/runner/Cargo.toml",
    "bridge/runner/src",
    "bridge/transfer/Cargo.toml",
    "bridge/transfer/src",
    "bridge/wire/Cargo.toml",
    "bridge/wire/src",
];

/// Rust source for two tables of names and contents.
pub fn table(root: &Path) -> Result<String> {
    let mut source = String::new();
    for (table, base, names) in [
        ("WORKER", root.join("bridge/cloudflare"), &WORKER[..]),
        ("RUNNER_SOURCE", root.into(), &RUNNER_SOURCE),
    ] {
        writeln!(source, "const {table}: &[(&str, &str)] = &[")?;
        for path in names.iter().map(|name| base.join(name)) {
            println!("cargo::rerun-if-changed={}", path.display());
            for file in files(path)? {
                writeln!(source, "    ({:?}, include_str!({file:?})),", file.strip_prefix(&base)?)?;
            }
        }
        writeln!(source, "];")?;
    }
    Ok(source)
}

fn files(path: PathBuf) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let mut all = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        // Editors and file managers leave hidden files about.
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            all.extend(files(entry.path())?);
        }
    }
    all.sort();
    Ok(all)
}
