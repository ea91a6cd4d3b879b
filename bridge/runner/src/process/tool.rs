//! The process that is the sandbox's end of a file transfer or an SFTP session.

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use rustix::process::setsid;

use super::own::close_all_but;
use super::signals;

/// The reading end of a pipe that has no writer: it has ended, and can't be written.
static DEAD_END: AtomicI32 = AtomicI32::new(-1);

/// Reads stdin, and writes to the file that it is given.
pub(super) type Serve = fn(File) -> Result<(), Box<dyn Error>>;

/// To be called in a new process.
pub(super) fn run(stdio: &[OwnedFd; 3], serve: Serve) -> Result<(), Box<dyn Error>> {
    setsid()?;
    rustix::stdio::dup2_stdin(&stdio[0])?;
    rustix::stdio::dup2_stdout(&stdio[1])?;
    rustix::stdio::dup2_stderr(&stdio[2])?;
    close_all_but(None);
    DEAD_END.store(io::pipe()?.0.into_raw_fd(), Relaxed);
    signals::reset();
    // SAFETY: the handler calls only `dup2`, which is safe in one.
    unsafe { libc::signal(libc::SIGTERM, cut_streams as *const () as libc::sighandler_t) };
    // SAFETY: nothing else in this process uses stdout. The standard library's would look for line
    // ends in every block.
    let output = File::from(unsafe { rustix::stdio::take_stdout() });
    serve(output)
}

/// Makes a cancelled tool end as a cut one does, so that a transfer deletes what it had half written.
extern "C" fn cut_streams(_: i32) {
    for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
        // SAFETY: takes no pointers, and both numbers stay open.
        unsafe { libc::dup2(DEAD_END.load(Relaxed), stream) };
    }
}
