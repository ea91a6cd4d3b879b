//! OpenSSH's additions to SFTP.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use bytes::Bytes;
use russh_sftp::extensions::{FSYNC, HARDLINK, LIMITS, LimitsExtension, STATVFS, Statvfs};
use russh_sftp::protocol::{Extended, ExtendedReply, Packet, StatusCode, Version};
use serde::Serialize;

use super::paths::checked;

/// These two are OpenSSH's own limits.
pub const MOST_PACKET_BYTES: u32 = 256 << 10;
pub const MOST_DATA_BYTES: u32 = MOST_PACKET_BYTES - 1024;
/// A rename that replaces its target.
const POSIX_RENAME: &str = "posix-rename@openssh.com";

/// The first reply, which lists them.
pub fn version() -> Version {
    let offered =
        [(POSIX_RENAME, "1"), (HARDLINK, "1"), (FSYNC, "1"), (LIMITS, "1"), (STATVFS, "2")];
    let extensions = offered.map(|(name, version)| (name.into(), version.into())).into();
    Version { extensions, ..Version::new() }
}

/// `file` finds the open file that a handle names.
pub fn answer<'a>(
    Extended { id, request, data }: Extended,
    file: impl FnOnce(&str) -> io::Result<&'a File>,
) -> io::Result<Packet> {
    let mut data = Bytes::from(data);
    let mut text = || russh_sftp::de::from_bytes::<String>(&mut data).map_err(io::Error::other);
    match &*request {
        POSIX_RENAME => fs::rename(checked(&text()?)?, checked(&text()?)?)?,
        HARDLINK => fs::hard_link(checked(&text()?)?, checked(&text()?)?)?,
        FSYNC => file(&text()?)?.sync_all()?,
        LIMITS => {
            let limits = LimitsExtension {
                max_packet_len: MOST_PACKET_BYTES.into(),
                max_read_len: MOST_DATA_BYTES.into(),
                max_write_len: MOST_DATA_BYTES.into(),
                max_open_handles: 0,
            };
            return reply(id, &limits);
        }
        STATVFS => {
            let found = rustix::fs::statvfs(checked(&text()?)?)?;
            let space = Statvfs {
                block_size: found.f_bsize,
                fragment_size: found.f_frsize,
                blocks: found.f_blocks,
                blocks_free: found.f_bfree,
                blocks_avail: found.f_bavail,
                inodes: found.f_files,
                inodes_free: found.f_ffree,
                inodes_avail: found.f_favail,
                fs_id: found.f_fsid,
                flags: found.f_flag.bits(),
                name_max: found.f_namemax,
            };
            return reply(id, &space);
        }
        _ => return Err(ErrorKind::Unsupported.into()),
    }
    Ok(Packet::error(id, StatusCode::Ok))
}

fn reply(id: u32, value: &impl Serialize) -> io::Result<Packet> {
    let data = russh_sftp::ser::to_bytes(value).map_err(io::Error::other)?.into();
    Ok(ExtendedReply { id, data }.into())
}
