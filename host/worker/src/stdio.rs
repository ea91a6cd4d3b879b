//! Stdin and stdout, on the event loop where they can be: a thread for each would add two
//! wake-ups to every call.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::FileType;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub fn stdin() -> io::Result<Reader> {
    Ok(match inspect(io::stdin())? {
        (FileType::Fifo, fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdin()),
    })
}

pub fn stdout() -> io::Result<Writer> {
    Ok(match inspect(io::stdout())? {
        (FileType::Fifo, fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdout()),
    })
}

fn inspect(stream: impl AsFd) -> io::Result<(FileType, OwnedFd)> {
    Ok((
        FileType::from_raw_mode(rustix::fs::fstat(&stream)?.st_mode),
        stream.as_fd().try_clone_to_owned()?,
    ))
}

/// Node's "pipes" are socket pairs.
fn socket(fd: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(fd);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
