//! The names and sockets in a sandbox's folder.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::net::UnixListener;

/// The folder that commands can write in, unless they run in a container.
pub const ROOT: &str = "root";
/// The socket over which a runner in a container is handed the one that it listens on.
pub const HANDOVER: &str = "handover";
/// The copy of the static runner that a container is shown.
pub const STATIC_RUNNER: &str = "runner";
/// What a container's volumes are to hold. While it is there, the files are those and the
/// sandbox's own image, and any container is unfinished.
pub const SEED: &str = "seed";
/// The socket on which a keeper takes orders for its gateway.
pub const GATEWAY: &str = "gateway";
/// The folder that a sandbox with a gateway is shown, for the certificates to trust.
pub const EGRESS: &str = "egress";
/// Where it finds that.
pub const EGRESS_INSIDE: &str = "/.evermore/egress";

/// Makes a folder with exactly this mode, whatever the umask.
pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The path of the runner's socket in an open folder.
pub fn socket_path(folder: &File) -> PathBuf {
    short_path(folder, "socket")
}

/// Listens in place of any earlier socket.
pub fn listen(folder: &Path, name: &str, mode: u32) -> io::Result<UnixListener> {
    let opened = File::open(folder)?;
    let socket = short_path(&opened, name);
    _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket)?;
    fs::set_permissions(&socket, Permissions::from_mode(mode))?;
    Ok(listener)
}

/// A path in an open folder that is short, as a socket's must be, however long the folder's is.
pub fn short_path(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}
