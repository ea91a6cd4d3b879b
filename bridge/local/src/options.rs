//! How a bridge is set up, and why it may fail to start.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use bridge_leases::Prices;
use bridge_wire::lease::Limits;

/// Has no `Debug`, since it holds the tokens.
#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// Created if it is missing. One bridge uses it at a time, beside any number of
    /// [private](Lifetime::Process) ones.
    pub state_dir: PathBuf,
    /// Where it keeps the certificate with which it also answers TLS. Bridges may share one.
    pub certificate_dir: Option<PathBuf>,
    /// An empty one refuses everyone.
    pub token: String,
    /// Also accepted, so that the token can be changed without downtime.
    pub second_token: Option<String>,
    /// The program and leading arguments that call [`runner_main`](crate::runner_main).
    pub runner: Vec<OsString>,
    /// That of a lease that names none.
    pub isolation: Isolation,
    pub limits: Limits,
    pub lifetime: Lifetime,
    pub sandboxes: SandboxOptions,
    pub prices: Prices,
}

/// What sandboxes may be made from.
#[derive(Clone)]
pub struct SandboxOptions {
    pub allowed: Allowed,
    /// The image of a lease that names none.
    pub default_image: Option<String>,
    /// Folders that no mount shows, as none shows the state folder.
    pub hidden: Vec<PathBuf>,
    /// The runner as a static program, for containers. Empty if this build has none.
    pub static_runner: &'static [u8],
}

/// The mounts, images and networks that a client may ask for.
#[derive(Clone)]
pub enum Allowed {
    /// For a bridge that serves only the user who runs it.
    Everything,
    Listed {
        mounts: Vec<AllowedMount>,
        images: Vec<String>,
        /// Whether a sandbox may have this machine's network.
        shared_network: bool,
    },
}

#[derive(Clone, Debug)]
pub struct AllowedMount {
    pub path: PathBuf,
    pub writable: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Bubblewrap if it works here, or else Landlock, or else a refusal of each sandbox.
    #[default]
    Auto,
    /// Bubblewrap, or a failure to start.
    Bubblewrap,
    /// Landlock, or a failure to start.
    Landlock,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Forever,
    /// `finished` resolves after 10 s with no sandbox, no preview and no request. It takes over the
    /// leases that private bridges have left.
    UntilEmpty,
    /// A private bridge. Its sandboxes stop with this process, however that ends, and the leases that
    /// save their files are left in the state folder.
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
    #[error("Landlock was asked for, but {0}")]
    Landlock(String),
    #[error("can't allow mounts of {}: {}", .0.display(), .1)]
    AllowedMount(PathBuf, String),
    #[error("{0}")]
    AllowedImage(String),
    #[error("the local bridge needs Linux; on this system, use a bridge on Cloudflare")]
    NeedsLinux,
}
