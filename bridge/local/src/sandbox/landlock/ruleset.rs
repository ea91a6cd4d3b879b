//! The Landlock ruleset: which files, signals and sockets a sandbox has.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use ::landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};

use super::confinement::Confinement;
use super::destinations::DNS_PORT;
use crate::sandbox::bubblewrap::system::{SYSTEM, Shown, entries_leading_out, find_secrets};

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    Execute | ReadFile | ReadDir | WriteFile | Truncate | RemoveDir | RemoveFile | MakeDir | MakeReg
        | MakeSock | MakeFifo | MakeSym | Refer
});
const USE_DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | WriteFile | IoctlDev});
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];
/// A rule for one file is lost when the file is replaced, as `resolv.conf` is in these folders.
const RESOLVERS: [&str; 2] = ["/run/systemd/resolve", "/run/resolvconf"];
const SECRETS_DEPTH: u32 = 16;

/// The version of this kernel's Landlock, which is one that can keep signals in.
#[derive(Clone, Copy)]
pub struct Abi(i32);

impl Abi {
    pub fn of_kernel() -> Result<Self, String> {
        const ASK_VERSION: usize = 1;
        // SAFETY: asked for its version, the call reads no memory.
        let version = unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION)
        };
        match version {
            6.. => Ok(Self(version as i32)),
            1.. => Err(format!(
                "this kernel has version {version} of Landlock, and a sandbox needs version 6, \
                 from Linux 6.12"
            )),
            _ => Err("this kernel has no Landlock, or it is turned off".into()),
        }
    }

    pub fn judges_unix_paths(self) -> bool {
        self.0 >= 9
    }

    pub fn judges_udp(self) -> bool {
        self.0 >= 10
    }
}

pub fn build(confinement: &Confinement, abi: Abi) -> io::Result<OwnedFd> {
    let mut rules = Rules(create(confinement.shares_network, abi).map_err(io::Error::other)?);
    rules.allow_system(&confinement.hidden)?;
    for device in DEVICES.iter().flat_map(fs::canonicalize) {
        rules.allow(&device, USE_DEVICE)?;
    }
    // Landlock itself keeps a sandbox out of the memory, variables and files of other processes.
    rules.allow(Path::new("/proc"), AccessFs::ReadFile | AccessFs::ReadDir)?;
    rules.allow(&confinement.runner.canonicalize()?, READ)?;
    rules.allow(&confinement.own.canonicalize()?, WRITE)?;
    for mount in &confinement.mounts {
        rules.allow(Path::new(&mount.host), if mount.writable { WRITE } else { READ })?;
    }
    Option::from(rules.0).ok_or_else(|| io::Error::other("Landlock made no ruleset"))
}

/// Confines this thread and all that it starts.
pub fn enforce(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call reads no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn create(shares_network: bool, abi: Abi) -> Result<RulesetCreated, RulesetError> {
    // No rule grants the right to reach a Unix socket, which leaves a sandbox those that it made.
    let files = AccessFs::from_all(if abi.judges_unix_paths() { ABI::V9 } else { ABI::V6 });
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(files)?
        .scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    if shares_network {
        return ruleset.create();
    }
    // No rule grants this either: the keeper makes every connection.
    let ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    if !abi.judges_udp() {
        return ruleset.create();
    }
    ruleset
        .handle_access(AccessNet::BindUdp | AccessNet::ConnectSendUdp)?
        .create()?
        .add_rule(NetPort::new(0, AccessNet::BindUdp))?
        .add_rule(NetPort::new(DNS_PORT, AccessNet::ConnectSendUdp))
}

struct Rules(RulesetCreated);

impl Rules {
    /// No link is followed, so that none can be put in the place of a folder that was checked.
    fn allow(&mut self, path: &Path, mut access: BitFlags<AccessFs>) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let file = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map_err(
            |error| io::Error::new(error.kind(), format!("{}: {error}", path.display())),
        )?;
        if !FileType::from_raw_mode(fstat(&file)?.st_mode).is_dir() {
            access &= AccessFs::from_file(ABI::V6);
        }
        (&mut self.0).add_rule(PathBeneath::new(file, access)).map_err(io::Error::other)?;
        Ok(())
    }

    fn allow_system(&mut self, hidden: &[PathBuf]) -> io::Result<()> {
        let etc = Path::new("/etc");
        let mut secrets = Vec::new();
        find_secrets(&etc.canonicalize()?, SECRETS_DEPTH, &mut secrets);
        let linked = Shown::new(&SYSTEM, etc, entries_leading_out(etc))
            .linked
            .into_iter()
            .map(|(path, _)| path);
        let shown = SYSTEM.iter().chain(&RESOLVERS).map(PathBuf::from).chain(linked);
        for path in shown.flat_map(fs::canonicalize) {
            // A user who has no home folder is often given `/`.
            if !hidden.iter().any(|it| it.parent().is_some() && path.starts_with(it)) {
                self.allow_around(&path, hidden, &secrets)?;
            }
        }
        Ok(())
    }

    /// Lets `path` be read, entry by entry if something under it must not be.
    fn allow_around(
        &mut self,
        path: &Path,
        hidden: &[PathBuf],
        secrets: &[PathBuf],
    ) -> io::Result<()> {
        if hidden.iter().chain(secrets).any(|it| it == path) {
            return Ok(());
        }
        let holds = |paths: &[PathBuf]| paths.iter().any(|it| it.starts_with(path));
        match (holds(hidden), holds(secrets)) {
            (false, false) => return self.allow(path, READ),
            (false, true) => self.allow(path, AccessFs::ReadDir.into())?,
            (true, _) => {}
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                match self.allow_around(&entry.path(), hidden, secrets) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    result => result?,
                }
            }
        }
        Ok(())
    }
}
