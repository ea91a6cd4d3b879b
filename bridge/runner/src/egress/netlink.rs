//! Requests to the kernel about a network's links, addresses and routes.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

const HEADER_BYTES: usize = 16;

pub struct Netlink(OwnedFd);

/// An attribute, with its length and its padding.
pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Ok(Self(socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?))
    }

    /// Makes or changes one thing, and waits for the kernel's word. `parts` follow the header.
    pub fn set(&self, kind: u16, parts: &[&[u8]]) -> io::Result<()> {
        let body = parts.concat();
        let length = (HEADER_BYTES + body.len()) as u32;
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
        let head: [&[u8]; 4] =
            [&length.to_ne_bytes(), &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
        rustix::io::write(&self.0, &[head.concat(), body].concat())?;
        let mut reply = [0; HEADER_BYTES + 4];
        rustix::io::read(&self.0, &mut reply)?;
        let [.., a, b, c, d] = reply;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    }
}
