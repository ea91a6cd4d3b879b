//! Working directories: checking one, and making one.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bridge_wire::command::Directory;
use bridge_wire::error::{ErrorBody, ErrorCode};

/// Refuses a directory that a command could not start in.
pub fn check(cwd: &Path) -> Result<(), ErrorBody> {
    rustix::fs::access(cwd.join("."), rustix::fs::Access::EXEC_OK).map_err(|error| {
        let cwd = cwd.to_string_lossy();
        let error = io::Error::from(error);
        let problem = match error.kind() {
            ErrorKind::NotFound => "does not exist".into(),
            ErrorKind::NotADirectory => "is not a directory".into(),
            _ => format!("can't be entered: {error}"),
        };
        ErrorBody::new(
            ErrorCode::InvalidCwd,
            format!("the working directory {cwd:.4096} {problem}"),
        )
        .with_hint("create it first, or name another")
    })
}

/// Where commands find a path that was asked for.
pub fn inside(root: Option<&Path>, asked: &str) -> PathBuf {
    let asked = Path::new(asked);
    match root {
        Some(root) if !asked.starts_with(root) => {
            root.components().chain(asked.components().skip(1)).collect()
        }
        _ => asked.into(),
    }
}

/// Creates a directory with its parents, inside `root` if there is one.
pub fn create(root: Option<&Path>, Directory { path }: Directory) -> Result<Directory, ErrorBody> {
    Directory::check(&path).map_err(ErrorBody::invalid)?;
    let inside = inside(root, &path);
    std::fs::create_dir_all(&inside).map_err(|error| {
        let (code, hint) = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                (ErrorCode::InternalError, "free some space on the sandbox's disk")
            }
            _ => (ErrorCode::InvalidCwd, "choose a path under /workspace"),
        };
        ErrorBody::new(code, format!("can't create the directory {path:.4096}: {error}"))
            .with_hint(hint)
    })?;
    Ok(Directory { path: inside.to_string_lossy().into_owned() })
}
