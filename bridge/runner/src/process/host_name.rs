//! Mends a host name that programs can't look up, such as Cloudflare's.
//!
//! Nothing tells the first process of a container whether it shares its host name or `/etc/hosts`
//! with a machine. So it changes both only in namespaces that it has just made.

use std::ffi::CStr;
use std::{fs, io, ptr};

/// The longest part of a name that DNS allows. Python raises an error at a longer one.
const LONGEST_LABEL: usize = 63;
/// As in Docker.
const SHORT_LENGTH: usize = 12;
/// Where the new `/etc/hosts` is written, in a file system that is mounted only meanwhile.
const SCRATCH: &CStr = c"/tmp";
const DRAFT: &CStr = c"/tmp/hosts";
const HOSTS: &CStr = c"/etc/hosts";

/// Call it while this process has one thread and no child.
pub fn shorten() -> io::Result<()> {
    if std::process::id() != 1 {
        return Ok(());
    }
    let name = fs::read_to_string("/proc/sys/kernel/hostname")?;
    if name.trim_end().split('.').all(|label| label.len() <= LONGEST_LABEL) {
        return Ok(());
    }
    let short: String =
        name.chars().filter(char::is_ascii_alphanumeric).take(SHORT_LENGTH).collect();
    // SAFETY: it takes no pointers.
    check(unsafe { libc::unshare(libc::CLONE_NEWUTS) })?;
    // SAFETY: the name is valid for that length.
    check(unsafe { libc::sethostname(short.as_ptr().cast(), short.len()) })?;
    list(&short)
}

/// Covers `/etc/hosts` with a copy that has this name too.
fn list(name: &str) -> io::Result<()> {
    let hosts = fs::read_to_string(&*HOSTS.to_string_lossy())?;
    // SAFETY: it takes no pointers.
    check(unsafe { libc::unshare(libc::CLONE_NEWNS) })?;
    // The platform's later mounts still arrive here, and none of ours goes the other way.
    mount(c"none", c"/", libc::MS_REC | libc::MS_SLAVE)?;
    mount(c"tmpfs", SCRATCH, 0)?;
    let covered = fs::write(&*DRAFT.to_string_lossy(), format!("{hosts}\n127.0.1.1 {name}\n"))
        .and_then(|()| mount(DRAFT, HOSTS, libc::MS_BIND));
    // SAFETY: the path is a C string.
    check(unsafe { libc::umount2(SCRATCH.as_ptr(), libc::MNT_DETACH) }).and(covered)
}

/// The source is also the type of a new file system, and other kinds of mount ignore the type.
fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    let source = source.as_ptr();
    // SAFETY: the paths are C strings, and there need be no options.
    check(unsafe { libc::mount(source, target.as_ptr(), source, flags, ptr::null()) })
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
