//! The system calls that no confined command may make, much as Docker lists them.
//!
//! Namespaces and mounts are left to the kernel, since Codex and Chromium make sandboxes of their own.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// Each call, with its number for 32-bit x86 programs.
const CALLS: [(libc::c_long, u32); 22] = [
    (libc::SYS_acct, 51),
    (libc::SYS_add_key, 286),
    (libc::SYS_bpf, 357),
    (libc::SYS_clock_settime, 264),
    (libc::SYS_delete_module, 129),
    (libc::SYS_finit_module, 350),
    (libc::SYS_init_module, 128),
    (libc::SYS_io_uring_enter, 426),
    (libc::SYS_io_uring_register, 427),
    (libc::SYS_io_uring_setup, 425),
    (libc::SYS_kexec_load, 283),
    (libc::SYS_keyctl, 288),
    (libc::SYS_open_by_handle_at, 342),
    (libc::SYS_perf_event_open, 336),
    (libc::SYS_quotactl, 131),
    (libc::SYS_reboot, 88),
    (libc::SYS_request_key, 287),
    (libc::SYS_settimeofday, 79),
    (libc::SYS_swapoff, 115),
    (libc::SYS_swapon, 87),
    (libc::SYS_syslog, 103),
    (libc::SYS_userfaultfd, 374),
];
const X86_32: u32 = 0x4000_0003;
const X86_32_SOCKETS: [u32; 2] = [102, 359];
/// Marks a call by x86-64's x32 convention, which would get past a list of numbers.
const X32_BIT: u32 = 0x4000_0000;
const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;

/// A filter that refuses those calls, and allows every other.
fn filter() -> BpfProgram {
    let having = |argument, values: [u64; 2]| {
        let is = |value| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)
        };
        values.map(|value| SeccompRule::new(vec![is(value)?])).into_iter().collect()
    };
    let compile = || -> Result<BpfProgram, seccompiler::BackendError> {
        let mut rules = BTreeMap::from(CALLS.map(|(call, _)| (call, Vec::new())));
        // No network namespace holds a virtual machine's sockets.
        let families: Result<_, _> = having(0, [libc::AF_VSOCK, libc::AF_ALG].map(|it| it as u64));
        rules.insert(libc::SYS_socket, families?);
        // These type into a terminal.
        rules.insert(libc::SYS_ioctl, having(1, [0x5412, 0x541c])?);
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?.try_into()
    };
    let native = compile().expect("the list is valid on every architecture that is built for");
    other_conventions().into_iter().chain(native).collect()
}

/// The filters for a process to install itself.
pub fn refusals() -> Vec<BpfProgram> {
    vec![filter()]
}

/// The same, as bubblewrap reads it.
pub fn as_bytes() -> Vec<u8> {
    let bytes = |it: sock_filter| {
        [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat()
    };
    filter().into_iter().flat_map(bytes).collect()
}

/// What comes before seccompiler's program, which knows one convention and kills on any other.
fn other_conventions() -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let unless = |test, value, skipped| step(libc::BPF_JMP | test, value, 0, skipped);
    let give = |action| step(libc::BPF_RET, action, 0, 0);
    let (number, architecture) = (load(0), load(4));
    // A filter can't read which family such a program asks for, so it gets no socket.
    let refused = CALLS.map(|(_, call)| call).into_iter().chain(X86_32_SOCKETS);
    let mut older =
        Vec::from_iter(refused.flat_map(|it| [unless(libc::BPF_JEQ, it, 1), give(REFUSE)]));
    older.push(give(libc::SECCOMP_RET_ALLOW));
    let mut steps = vec![number.clone(), unless(libc::BPF_JGE, X32_BIT, 1), give(REFUSE)];
    steps.extend([architecture, unless(libc::BPF_JEQ, X86_32, older.len() as u8 + 1), number]);
    steps.extend(older);
    steps
}
