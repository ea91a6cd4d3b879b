//! How a runner in a local container gets its socket and its stderr from its keeper, since no
//! descriptor can be passed through a container engine. Its key and setup come the same way, since an
//! engine would keep them with the container, and put them in each image that is made from it.

use std::io::{self, Read};
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::RecvFlags;
use tokio::io::AsyncWriteExt;

use super::link;

/// The keeper's side, on the connection that it has accepted.
pub async fn give(
    runner: &mut tokio::net::UnixStream,
    listener_and_stderr: [BorrowedFd<'_>; 2],
    key: &str,
    setup: &str,
) -> io::Result<()> {
    let text = serde_json::to_vec(&(key, setup))?;
    link::send(&*runner, &(text.len() as u64).to_ne_bytes(), &listener_and_stderr)?;
    runner.write_all(&text).await
}

/// Takes them as stdin and stderr. From then on this process exits as soon as the keeper hangs up
/// or dies, and since it is the container's first process, every other ends with it. It
/// returns the connection, the key and the setup.
pub(crate) fn take(socket: &Path) -> io::Result<(UnixStream, (String, String))> {
    extern "C" fn exit(_: i32) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(0) }
    }
    let keeper = UnixStream::connect(socket)?;
    let mut length = [0; 8];
    let [listener, stderr] = &link::receive(&keeper, &mut length)?[..] else {
        return Err(io::Error::other("the keeper handed nothing over"));
    };
    rustix::stdio::dup2_stdin(listener)?;
    rustix::stdio::dup2_stderr(stderr)?;
    let mut text = Vec::new();
    (&keeper).take(u64::from_ne_bytes(length)).read_to_end(&mut text)?;
    let kept = keeper.try_clone()?.into_raw_fd();
    // SAFETY: the handler only exits, and the descriptor stays open for as long as the process.
    let failed = unsafe {
        libc::signal(libc::SIGIO, exit as *const () as libc::sighandler_t) == libc::SIG_ERR
            || libc::fcntl(kept, libc::F_SETOWN, libc::getpid()) != 0
            || libc::fcntl(kept, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK) != 0
    };
    if failed {
        return Err(io::Error::last_os_error());
    }
    // A hang-up before that sent no signal.
    match rustix::net::recv(&keeper, &mut [0], RecvFlags::empty()) {
        Err(rustix::io::Errno::AGAIN) => Ok((keeper, serde_json::from_slice(&text)?)),
        _ => Err(io::Error::other("the keeper has gone")),
    }
}
