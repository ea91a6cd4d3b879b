//! The caller's `PATH`, and which parts of this machine every local sandbox sees.

use std::path::{Path, PathBuf};

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/nix/store"];

pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// The folders on `PATH` that exist, and don't depend on where the caller is.
pub fn folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|it| it.is_absolute() && it.is_dir());
    let tidy = |folder: PathBuf| match folder.canonicalize() {
        // Such as a Nix profile, whose links are in the home and whose programs are not.
        Ok(real) if is_system(&real) && !is_system(&folder) => real,
        Ok(real) if folder.iter().any(|part| part == "..") => real,
        _ => folder.components().collect(),
    };
    folders.map(tidy).collect()
}

/// Every file that `PATH` has for a program, in order.
pub fn programs(name: &str) -> impl Iterator<Item = PathBuf> {
    folders().into_iter().map(move |folder| folder.join(name)).filter(|file| file.is_file())
}
