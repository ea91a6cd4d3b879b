//! A wider pipe for a busy stream, whose two ends then wake each other less often.

use std::os::fd::AsFd;

pub const USUAL_PIPE_BYTES: usize = 64 << 10;

/// A user's pipes share a quota, so only one that has been seen to fill should get this. It does
/// nothing to a descriptor that is no pipe.
#[cfg(target_os = "linux")]
pub fn widen_pipe(pipe: impl AsFd) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
}

#[cfg(not(target_os = "linux"))]
pub fn widen_pipe(_: impl AsFd) {}
