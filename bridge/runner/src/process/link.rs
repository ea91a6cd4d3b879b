//! What the server and its supervisors say to each other over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bridge_wire::command::Tool;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

/// A command, ready to be started.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub tool: Option<Tool>,
    /// Whether its stdio is a terminal, which becomes a program's controlling one.
    pub has_terminal: bool,
    pub timeout_ms: u64,
    pub argument_count: usize,
    /// The working directory, the arguments and then the `NAME=value` pairs, each ended by a NUL.
    pub strings: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Comes with the command's stdin, stdout and stderr.
    Run(Job),
    /// TERM for the whole tree, and KILL after this long.
    Cancel(Duration),
    Signal(i32),
}

impl Order {
    /// Its length comes first, so that a supervisor never reads into the next one's descriptors.
    pub(super) fn encode(&self) -> Vec<u8> {
        let body = encode(self);
        [&body.len().to_ne_bytes()[..], &body].concat()
    }

    /// Blocks for the next order. An error means that the server is gone.
    pub(super) fn receive(mut socket: &UnixStream) -> io::Result<(Self, Vec<OwnedFd>)> {
        let mut length = [0; size_of::<usize>()];
        let fds = receive(socket, &mut length)?;
        let mut body = vec![0; usize::from_ne_bytes(length)];
        socket.read_exact(&mut body)?;
        Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, fds))
    }
}

/// Sent when a command's main process has ended, and again once `vacant` if it wasn't then.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Report {
    /// As from `wait`.
    pub status: i32,
    pub timed_out: bool,
    /// Whether no descendant is left, so that the supervisor can take another command.
    pub vacant: bool,
}

/// Both ends are forks of one process, so the encoding needs no version.
pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).expect("a message is plain data")
}

/// Sends up to three descriptors, with as many of `bytes` as fit now.
pub fn send(socket: impl AsFd, bytes: &[u8], fds: &[BorrowedFd]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    Ok(sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?)
}

/// Fills `bytes`, and returns the descriptors that came with them.
pub fn receive(mut socket: &UnixStream, bytes: &mut [u8]) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let got =
        recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    socket.read_exact(&mut bytes[got.bytes..])?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Ok(fds)
}
