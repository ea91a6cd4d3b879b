//! Mends a host name that programs can't look up, such as Cloudflare's.
//!
//! Nothing tells the first process of a container whether it shares its host name or `/etc/hosts`
//! with a machine. So it changes both only in namespaces that it has just made.

use std::{fs, io};

use nix::mount::{MntFlags, MsFlags, umount2};
use nix::sched::{CloneFlags, unshare};

/// The longest part of a name that DNS allows. Python raises an error at a longer one.
const LONGEST_LABEL: usize = 63;
/// As in Docker.
const SHORT_LENGTH: usize = 12;
/// Where the new `/etc/hosts` is written, in a file system that is mounted only meanwhile.
const SCRATCH: &str = "/tmp";
const DRAFT: &str = "/tmp/hosts";
const HOSTS: &str = "/etc/hosts";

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
    unshare(CloneFlags::CLONE_NEWUTS)?;
    nix::unistd::sethostname(&short)?;
    list(&short)
}

/// Covers `/etc/hosts` with a copy that has this name too.
fn list(name: &str) -> io::Result<()> {
    let hosts = fs::read_to_string(HOSTS)?;
    unshare(CloneFlags::CLONE_NEWNS)?;
    // The platform's later mounts still arrive here, and none of ours goes the other way.
    mount("none", "/", MsFlags::MS_REC | MsFlags::MS_SLAVE)?;
    mount("tmpfs", SCRATCH, MsFlags::empty())?;
    let covered = fs::write(DRAFT, format!("{hosts}\n127.0.1.1 {name}\n"))
        .and_then(|()| mount(DRAFT, HOSTS, MsFlags::MS_BIND));
    umount2(SCRATCH, MntFlags::MNT_DETACH)?;
    covered
}

/// The source is also the type of a new file system, and other kinds of mount ignore the type.
fn mount(source: &str, target: &str, flags: MsFlags) -> io::Result<()> {
    Ok(nix::mount::mount(Some(source), target, Some(source), flags, None::<&str>)?)
}
