//! The programs of this machine that a sandbox is made with.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use bridge_runner::DEFAULT_PATH;
use rustix::fs::{Access, access};

pub fn user_path() -> OsString {
    std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into())
}

/// A program on the user's `PATH`, leaving out folders that depend on where the bridge is run.
pub fn on_path(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    let path = user_path();
    let mut files = std::env::split_paths(&path).map(|folder| folder.join(name.as_ref()));
    files.find(|file| file.is_absolute() && file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

/// Where the user's services have their sockets.
pub fn runtime_folder() -> PathBuf {
    let usual = || format!("/run/user/{}", rustix::process::geteuid().as_raw()).into();
    std::env::var_os("XDG_RUNTIME_DIR").unwrap_or_else(usual).into()
}
