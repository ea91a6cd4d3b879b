//! How a runner in a local container gets its socket and its stderr from its keeper, since no
//! descriptor can be passed through a container engine.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::RecvFlags;

use super::link;

/// The keeper's side, on the connection that it has accepted.
pub fn give(runner: impl AsFd, listener: BorrowedFd, stderr: BorrowedFd) -> io::Result<()> {
    link::send(runner, &[0], &[listener, stderr]).map(drop)
}

/// Takes them as stdin and stderr. From then on this process exits as soon as the keeper hangs up
/// or dies, and since it is the container's first process, every other ends with it.
pub(crate) fn take(socket: &Path) -> io::Result<()> {
    extern "C" fn exit(_: i32) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(0) }
    }
    let keeper = UnixStream::connect(socket)?;
    let [listener, stderr] = &link::receive(&keeper, &mut [0])?[..] else {
        return Err(io::Error::other("the keeper handed nothing over"));
    };
    rustix::stdio::dup2_stdin(listener)?;
    rustix::stdio::dup2_stderr(stderr)?;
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
        Err(rustix::io::Errno::AGAIN) => Ok(()),
        _ => Err(io::Error::other("the keeper has gone")),
    }
}
