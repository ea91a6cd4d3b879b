//! `--mount`: its grammar.

use std::path::{Component, Path};

use host_harness::Mount;

use crate::cli::values;

/// `HOST[:INSIDE][:rw]`. Without `INSIDE`, the folder has the same path in the sandbox.
pub fn parse(text: &str) -> Result<Mount, String> {
    let (paths, writable) = match text.rsplit_once(':') {
        Some((paths, mode @ ("rw" | "ro"))) => (paths, mode == "rw"),
        _ => (text, false),
    };
    let (typed, inside) = match paths.split(':').collect::<Vec<_>>()[..] {
        [host] if !host.is_empty() => (values::path(host), None),
        [host, inside] if !host.is_empty() && inside.starts_with('/') => {
            (values::path(host), Some(Path::new(inside)))
        }
        _ => return Err("write HOST[:INSIDE][:rw], where INSIDE is an absolute path".into()),
    };
    let host = match typed.canonicalize() {
        Ok(real) => real,
        // The bridge may be on another machine, and says so itself if it has no such path.
        Err(_) if typed.is_absolute() => typed.clone(),
        Err(error) => return Err(format!("{} can't be shown: {error}", typed.display())),
    };
    let is_plain = typed.is_absolute() && !typed.components().any(|it| it == Component::ParentDir);
    mount(&host, inside.unwrap_or(if is_plain { &typed } else { &host }), writable)
}

pub fn mount(host: &Path, inside: &Path, writable: bool) -> Result<Mount, String> {
    let text = |path: &Path| {
        let tidy: std::path::PathBuf = path.components().collect();
        tidy.to_str().map(Into::into).ok_or(format!("the name of {} is not UTF-8", path.display()))
    };
    Ok(Mount { host: text(host)?, inside: text(inside)?, writable })
}
