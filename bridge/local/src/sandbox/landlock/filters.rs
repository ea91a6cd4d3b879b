//! The seccomp filters: which calls are refused outright, and which are put to the keeper.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{c_long, c_ulong};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::ruleset::Abi;
use super::{attributes, scheduling};

/// A call, and what must all be true of its arguments, each named by its position.
type Case = (c_long, Vec<(u8, SeccompCmpOp, u64)>);

// These have the same numbers on every processor.
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
const FS_IOC_ENABLE_VERITY: u64 = 0x4080_6685;
const IOPRIO_WHO_PROCESS: u64 = 1;

/// With no namespace, these objects are shared with all the user's programs.
const SHARED_OBJECTS: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];
/// A filter can't see what these are asked to do. Programs fall back on older calls.
const OPAQUE: &[c_long] = &[libc::SYS_clone3, SYS_FILE_SETATTR];
const EXTENDED_ATTRIBUTES: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_SETXATTRAT,
    SYS_REMOVEXATTRAT,
];
const OWNERS: &[c_long] = &[
    libc::SYS_fchown,
    libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];
const SOCKETS: &[c_long] = &[libc::SYS_socket, libc::SYS_bind, libc::SYS_listen, libc::SYS_connect];

pub struct Filters {
    questions: BpfProgram,
    refusals: Vec<BpfProgram>,
}

impl Filters {
    pub fn new(abi: Abi) -> Result<Self, BackendError> {
        let failing = |errno: i32, cases| compile(cases, SeccompAction::Errno(errno as u32));
        // These also refuse the x32 calls, whose numbers no other filter would match.
        let mut refusals = crate::sandbox::seccomp::refusals();
        refusals.extend([
            failing(libc::EPERM, forbidden(abi))?,
            failing(libc::ENOSYS, always(OPAQUE))?,
            failing(libc::EOPNOTSUPP, unsupported())?,
            failing(0, skipped())?,
        ]);
        // The compiler has no action for a notification, so another stands in for it.
        let mut questions = compile(asked(), SeccompAction::Trace(0))?;
        for step in &mut questions {
            if u32::from(step.code) == libc::BPF_RET && step.k == libc::SECCOMP_RET_TRACE {
                step.k = libc::SECCOMP_RET_USER_NOTIF;
            }
        }
        Ok(Self { questions, refusals })
    }

    /// Filters this thread and all that it starts. Their questions arrive on what it returns.
    pub fn install(&self) -> io::Result<OwnedFd> {
        // If a signal could interrupt a call that the keeper has begun, it would be made twice.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: with this flag the result is a new descriptor.
        let listener = unsafe { OwnedFd::from_raw_fd(install(&self.questions, flags)?) };
        for program in &self.refusals {
            install(program, 0)?;
        }
        Ok(listener)
    }
}

pub fn can_notify() -> bool {
    let action = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: the call reads one `u32`.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0 }
}

fn asked() -> Vec<Case> {
    let mut cases = always(&[SOCKETS, attributes::CALLS].concat());
    cases.push((libc::SYS_ioctl, vec![(1, Eq, libc::TIOCGPTPEER as _)]));
    let on_another = |&(call, position): &(c_long, u8)| (call, vec![(position, Ne, 0)]);
    cases.extend(scheduling::CALLS.iter().map(on_another));
    cases
}

fn forbidden(abi: Abi) -> Vec<Case> {
    let mut cases = always(SHARED_OBJECTS);
    cases.extend([
        with_flag(libc::SYS_clone, 0, libc::CLONE_NEWUSER as _),
        with_flag(libc::SYS_unshare, 0, libc::CLONE_NEWUSER as _),
        // With a listener of its own, a sandbox could answer its own questions.
        with_flag(libc::SYS_seccomp, 1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as _),
        (libc::SYS_setpriority, vec![(0, Ne, libc::PRIO_PROCESS as _)]),
        (libc::SYS_ioprio_set, vec![(0, Ne, IOPRIO_WHO_PROCESS)]),
        (libc::SYS_socketpair, vec![(0, Ne, libc::AF_UNIX as _)]),
    ]);
    if !abi.judges_unix_paths() {
        // One of a pair for datagrams can still send to any path.
        let pair_of = |kind: i32| (libc::SYS_socketpair, vec![(1, MaskedEq(0xf), kind as u64)]);
        cases.extend([libc::SOCK_DGRAM, libc::SOCK_RAW].map(pair_of));
    }
    cases
}

fn unsupported() -> Vec<Case> {
    let mut cases = always(EXTENDED_ATTRIBUTES);
    // This flag connects without `connect`.
    for (call, position) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
    {
        cases.push(with_flag(call, position, libc::MSG_FASTOPEN as _));
    }
    // These change a file that is only open for reading.
    for request in [libc::FS_IOC_SETFLAGS as _, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY] {
        cases.push((libc::SYS_ioctl, vec![(1, Eq, request)]));
    }
    cases
}

/// These succeed and do nothing.
fn skipped() -> Vec<Case> {
    let mut cases = always(OWNERS);
    // The keeper could not read the arguments of a process that is not dumpable.
    cases.push((libc::SYS_prctl, vec![(0, Eq, libc::PR_SET_DUMPABLE as _)]));
    cases
}

fn always(calls: &[c_long]) -> Vec<Case> {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn with_flag(call: c_long, position: u8, flag: u64) -> Case {
    (call, vec![(position, MaskedEq(flag), flag)])
}

fn compile(cases: Vec<Case>, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in cases {
        let rules = calls.entry(call).or_default();
        if !conditions.is_empty() {
            let conditions = conditions.into_iter().map(|(position, test, value)| {
                SeccompCondition::new(position, SeccompCmpArgLen::Dword, test, value)
            });
            rules.push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        }
    }
    let processor = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(calls, SeccompAction::Allow, action, processor)?.try_into()
}

fn install(steps: &[seccompiler::sock_filter], flags: c_ulong) -> io::Result<RawFd> {
    let program =
        libc::sock_fprog { len: steps.len() as u16, filter: steps.as_ptr().cast_mut().cast() };
    // SAFETY: the kernel only reads the steps, which are laid out as its own are.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as RawFd),
    }
}
