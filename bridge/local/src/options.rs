//! How a bridge is set up, and why it may fail to start.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use bridge_wire::lease::Limits;

/// Has no `Debug`, since it holds the tokens.
#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// Created if it is missing. One bridge uses it at a time.
    pub state_dir: PathBuf,
    /// An empty one refuses everyone.
    pub token: String,
    /// Also accepted, so that the token can be changed without downtime.
    pub second_token: Option<String>,
    /// The program and leading arguments that call `bridge_runner::main`.
    pub runner: Vec<OsString>,
    pub isolation: Isolation,
    pub limits: Limits,
    pub lifetime: Lifetime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Bubblewrap if it works here.
    #[default]
    Auto,
    /// Bubblewrap, or a failure to start.
    Bubblewrap,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Forever,
    /// `finished` resolves after 10 s with no live lease and no request.
    UntilEmpty,
    /// Sandboxes end with this process, however it ends.
    Process,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("another bridge is using the state folder {}; stop it, or choose another folder", .0.display())]
    FolderInUse(PathBuf),
    #[error("can't use the state folder {}", .0.display())]
    Folder(PathBuf, #[source] io::Error),
    #[error("{} has format {}, which is newer than this bridge; upgrade it, or choose another state folder", .0.display(), .1)]
    NewerState(PathBuf, u32),
    #[error("can't listen on {0}")]
    Listen(SocketAddr, #[source] io::Error),
    #[error("can't find the runner's program")]
    Runner(#[source] io::Error),
    #[error("bubblewrap was asked for, but {0}")]
    Bubblewrap(String),
    #[error("the local bridge needs Linux; on this system, use a bridge on Cloudflare")]
    NeedsLinux,
}

impl StartError {
    pub fn is_folder_in_use(&self) -> bool {
        matches!(self, Self::FolderInUse(_))
    }
}
