//! What the server and its supervisors say to each other over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Program,
    /// A program whose stdio is a terminal, which becomes its controlling one.
    Terminal,
    Transfer,
    Sftp,
}

/// A command, ready to be started.
#[derive(Debug)]
pub struct Job {
    pub mode: Mode,
    pub timeout_ms: u32,
    pub argument_count: u32,
    /// The working directory, the arguments and then the `NAME=value` pairs, each ended by a NUL.
    pub strings: Vec<u8>,
}

#[derive(Debug)]
pub enum Order {
    /// Comes with the command's stdin, stdout and stderr.
    Run(Job),
    /// TERM for the whole tree, and KILL after this long.
    Cancel(Duration),
    Signal(u8),
}

impl Order {
    pub(super) fn encode(&self) -> Vec<u8> {
        let (head, strings) = match self {
            Self::Run(job) => (
                [job.mode as u32, job.timeout_ms, job.argument_count, job.strings.len() as u32],
                &job.strings[..],
            ),
            Self::Cancel(grace) => ([4, grace.as_millis() as u32, 0, 0], &[][..]),
            Self::Signal(number) => ([5, u32::from(*number), 0, 0], &[][..]),
        };
        [head.map(u32::to_ne_bytes).as_flattened(), strings].concat()
    }

    /// Blocks for the next order. An error means that the server is gone.
    pub(super) fn receive(mut socket: &UnixStream) -> io::Result<(Self, Vec<OwnedFd>)> {
        let mut head = [[0; 4]; 4];
        let fds = receive(socket, head.as_flattened_mut())?;
        let [kind, number, argument_count, length] = head.map(u32::from_ne_bytes);
        let mode = match kind {
            0 => Mode::Program,
            1 => Mode::Terminal,
            2 => Mode::Transfer,
            3 => Mode::Sftp,
            4 => return Ok((Self::Cancel(Duration::from_millis(number.into())), fds)),
            _ => return Ok((Self::Signal(number as u8), fds)),
        };
        let mut strings = vec![0; length as usize];
        socket.read_exact(&mut strings)?;
        Ok((Self::Run(Job { mode, timeout_ms: number, argument_count, strings }), fds))
    }
}

/// Sent when a command's main process has ended, and again once `vacant` if it wasn't then.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// As from `wait`.
    pub status: i32,
    pub timed_out: bool,
    /// Whether no descendant is left, so that the supervisor can take another command.
    pub vacant: bool,
}

impl Report {
    pub(super) const BYTES: usize = 6;

    pub(super) fn encode(self) -> [u8; Self::BYTES] {
        let [a, b, c, d] = self.status.to_ne_bytes();
        [a, b, c, d, self.timed_out.into(), self.vacant.into()]
    }

    pub(super) fn decode([a, b, c, d, timed_out, vacant]: [u8; Self::BYTES]) -> Self {
        let status = i32::from_ne_bytes([a, b, c, d]);
        Self { status, timed_out: timed_out != 0, vacant: vacant != 0 }
    }
}

/// Sends up to three descriptors, with as many of `bytes` as fit now.
pub(super) fn send(socket: impl AsFd, bytes: &[u8], fds: &[BorrowedFd]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    Ok(sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?)
}

/// Fills `bytes`, and returns the descriptors that came with them.
pub(super) fn receive(mut socket: &UnixStream, bytes: &mut [u8]) -> io::Result<Vec<OwnedFd>> {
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
