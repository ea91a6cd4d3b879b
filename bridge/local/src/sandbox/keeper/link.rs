//! Links the network that bubblewrap has made to the gateway, from outside.

use std::fs::{self, File};
use std::io::{self, BufReader, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use bridge_runner::{fork, receive_descriptors, send_descriptors, uplink};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::Deserialize;

use crate::disk::if_found;

const NS_GET_USERNS: u32 = 0xb701;

#[derive(Deserialize)]
struct Info {
    #[serde(rename = "child-pid")]
    child: u32,
}

/// `info` is what bubblewrap's `--info-fd` writes to. The keeper must still have one thread. None if
/// bubblewrap has ended, whose own complaint is then the better one.
pub fn uplink_of(info: PipeReader) -> io::Result<Option<OwnedFd>> {
    let Ok(Info { child }) = serde_json::from_reader(BufReader::new(info)) else { return Ok(None) };
    let Some(network) = if_found(File::open(format!("/proc/{child}/ns/net")))? else {
        return Ok(None);
    };
    if network.metadata()?.ino() == fs::metadata("/proc/self/ns/net")?.ino() {
        return Err(io::Error::other("bubblewrap made no network"));
    }
    let (mut ours, mut theirs) = UnixStream::pair()?;
    // No process can come back from a user namespace, so another goes.
    fork(move || {
        let sent =
            make_in(&network).and_then(|uplink| send_descriptors(&theirs, &[0], &[uplink.as_fd()]));
        sent.map_or_else(|error| write!(theirs, " {error}").map_or(2, |()| 1), |_| 0)
    })?;
    receive_descriptors(&ours, &mut [0])?.pop().map(Some).ok_or_else(|| {
        let mut problem = String::new();
        _ = ours.read_to_string(&mut problem);
        io::Error::other(problem)
    })
}

fn make_in(network: &File) -> io::Result<OwnedFd> {
    // SAFETY: this request takes no argument, and gives a new descriptor that nothing else owns.
    let owner = match unsafe { libc::ioctl(network.as_raw_fd(), NS_GET_USERNS as _) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        owner => unsafe { OwnedFd::from_raw_fd(owner) },
    };
    move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User))?;
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
    uplink::make()
}
