//! Changes modes and times for a sandbox, where it may write. Landlock does not judge these calls.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps, UTIME_NOW,
};
use rustix::io::{Errno, Result};

use super::call::{Answer, Call};
use super::confinement::Confinement;

/// It has the same number on every processor.
const SYS_FCHMODAT2: c_long = 452;
pub const CALLS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];
const PLACE_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

enum Change {
    Mode(Mode),
    Times(Timestamps),
}

/// The folders and files that a sandbox may change.
pub struct Writable(Vec<PathBuf>);

impl Writable {
    pub fn of(confinement: &Confinement) -> io::Result<Self> {
        let mounts = confinement.mounts.iter().filter(|it| it.writable);
        let mounts = mounts.map(|it| PathBuf::from(&it.host));
        Ok(Self(mounts.chain([confinement.own.canonicalize()?]).collect()))
    }

    /// The file is held open from the check to the change, so it can't be swapped for another.
    pub fn change(&self, call: &Call) -> Result<Answer> {
        let (file, change) = decode(call)?;
        call.confirm()?;
        let held = format!("/proc/self/fd/{}", file.as_raw_fd());
        let place = rustix::fs::readlink(&held, Vec::new())?;
        let place = Path::new(OsStr::from_bytes(place.as_bytes()));
        if !self.0.iter().any(|it| place.starts_with(it)) {
            return Err(Errno::PERM);
        }
        match change {
            Change::Times(times) => rustix::fs::utimensat(CWD, &held, &times, AtFlags::empty()),
            Change::Mode(mode) => {
                match FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) {
                    FileType::Symlink => Err(Errno::OPNOTSUPP),
                    FileType::Directory => rustix::fs::chmod(&held, mode),
                    // Whoever ran it outside the sandbox would have the user's rights.
                    _ => rustix::fs::chmod(&held, mode - Mode::SUID - Mode::SGID),
                }
            }
        }?;
        Ok(Answer::Done)
    }
}

fn decode(call: &Call) -> Result<(OwnedFd, Change)> {
    let [first, second, third, ..] = call.arguments;
    let mode = |bits: u64| Change::Mode(Mode::from_raw_mode(bits as u32 & 0o7777));
    let at = |flags| match second {
        0 if call.number == libc::SYS_utimensat => open_descriptor(call, first as RawFd),
        path => find(call, first as RawFd, path, flags),
    };
    Ok(match call.number {
        libc::SYS_fchmod => (open_descriptor(call, first as RawFd)?, mode(second)),
        libc::SYS_fchmodat => (at(0)?, mode(third)),
        SYS_FCHMODAT2 => (at(call.integer(3))?, mode(third)),
        libc::SYS_utimensat => (at(call.integer(3))?, read_times(call, third, Some(1))?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (find(call, libc::AT_FDCWD, first, 0)?, mode(second)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime => (find(call, libc::AT_FDCWD, first, 0)?, read_times(call, second, None)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes => {
            (find(call, libc::AT_FDCWD, first, 0)?, read_times(call, second, Some(1000))?)
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => (at(0)?, read_times(call, third, Some(1000))?),
        _ => return Err(Errno::NOSYS),
    })
}

/// Reads two times. Each is seconds and then, if there is a `unit` in nanoseconds, a count of those.
fn read_times(call: &Call, address: u64, unit: Option<i64>) -> Result<Change> {
    let read = |index: u64| -> Result<Timespec> {
        if address == 0 {
            return Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW });
        }
        let mut words = [[0; 8]; 2];
        let length = if unit.is_some() { 16 } else { 8 };
        let bytes = &mut words.as_flattened_mut()[..length];
        call.read(address.saturating_add(index * length as u64), bytes)?;
        let [tv_sec, part] = words.map(i64::from_ne_bytes);
        Ok(Timespec { tv_sec, tv_nsec: part.saturating_mul(unit.unwrap_or(0)) })
    };
    Ok(Change::Times(Timestamps { last_access: read(0)?, last_modification: read(1)? }))
}

/// Opens the file that the caller means by the path at `address`.
fn find(call: &Call, folder: RawFd, address: u64, flags: i32) -> Result<OwnedFd> {
    if flags & !(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) != 0 {
        return Err(Errno::INVAL);
    }
    let path = call.read_path(address)?;
    let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
    // This is how a C library names a file that it has open, and `self` would be the keeper.
    let own = path.to_str().ok().and_then(|it| it.strip_prefix("/proc/self/fd/")?.parse().ok());
    if let Some(number) = own.filter(|_| follows) {
        return open_descriptor(call, number);
    }
    let start = match folder {
        _ if path.as_bytes().starts_with(b"/") => rustix::fs::open("/", PLACE_ONLY, Mode::empty()),
        libc::AT_FDCWD => {
            rustix::fs::open(format!("/proc/{}/cwd", call.thread), PLACE_ONLY, Mode::empty())
        }
        _ => open_descriptor(call, folder),
    }?;
    if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
        return Ok(start);
    }
    let how = if follows { PLACE_ONLY } else { PLACE_ONLY | OFlags::NOFOLLOW };
    rustix::fs::openat2(start, &path, how, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
}

fn open_descriptor(call: &Call, number: RawFd) -> Result<OwnedFd> {
    rustix::fs::open(call.descriptor(number), PLACE_ONLY, Mode::empty()).map_err(|_| Errno::BADF)
}
