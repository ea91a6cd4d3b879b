//! A private network under bubblewrap: a namespace of the sandbox's own, which pasta connects to
//! the outside as an ordinary program would.

use std::fs::{self, File};
use std::io;
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bridge_wire::error::ErrorBody;
use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, Pid, getegid, geteuid, set_dumpable_behavior};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::programs;
use super::refusal::unsupported;

/// pasta passes what is sent here on to the machine's resolver. No real host has these addresses.
const RESOLVER_V4: &str = "203.0.113.53";
const RESOLVER_V6: &str = "2001:db8::53";

pub fn refusal(reason: &str, fix: &str) -> ErrorBody {
    unsupported(
        format!("a private network can't be made: {reason}"),
        format!("{fix}, or use `--network shared` or `none`"),
    )
}

pub fn find() -> Result<PathBuf, ErrorBody> {
    let program = programs::on_path("pasta")
        .ok_or_else(|| refusal("pasta is not installed", "install the package `passt`"))?;
    File::options().read(true).write(true).open("/dev/net/tun").map_err(|error| {
        let fix = "load the `tun` module and let every user open that device";
        refusal(&format!("pasta needs /dev/net/tun: {error}"), fix)
    })?;
    Ok(program)
}

/// The machine's `resolv.conf`, with a resolver on its loopback reached through pasta.
pub fn resolver_config(outside: &str) -> String {
    let rewrite = |line: &str| {
        let server = line.strip_prefix("nameserver").and_then(|it| it.split_whitespace().next());
        match server.and_then(|it| it.parse::<IpAddr>().ok()).filter(IpAddr::is_loopback) {
            Some(IpAddr::V4(_)) => format!("nameserver {RESOLVER_V4}\n"),
            Some(IpAddr::V6(_)) => format!("nameserver {RESOLVER_V6}\n"),
            None => format!("{line}\n"),
        }
    };
    outside.lines().map(rewrite).collect()
}

/// Makes a command start in a new network namespace, inside a user namespace that pasta can join.
pub fn unshare_network(command: &mut Command) {
    let map = |id: u32| format!("{id} {id} 1");
    let files = [
        (c"/proc/self/setgroups", "deny".into()),
        (c"/proc/self/uid_map", map(geteuid().as_raw())),
        (c"/proc/self/gid_map", map(getegid().as_raw())),
    ];
    let unshare = move || -> io::Result<()> {
        // Or else these files would be root's.
        set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        // SAFETY: the table of descriptors is not among what is unshared.
        unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNET) }?;
        for (path, content) in &files {
            let file = rustix::fs::open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::write(file, content.as_bytes())?;
        }
        Ok(())
    };
    // SAFETY: between the fork and the `exec` it only makes system calls.
    unsafe { command.pre_exec(unshare) };
}

/// The command that connects the namespace of `process`. No port is forwarded either way, and the
/// gateway's address does not stand for the machine's loopback, as by default it would.
pub fn command(program: &Path, process: Pid) -> Command {
    let mut pasta = Command::new(program);
    pasta.env_clear().args(["--foreground", "--quiet", "--config-net", "--no-map-gw"]);
    for option in ["--tcp-ports", "--udp-ports", "--tcp-ns", "--udp-ns"] {
        pasta.args([option, "none"]);
    }
    pasta.args(["--dns-forward", RESOLVER_V4, "--dns-forward", RESOLVER_V6]);
    // As root it would become nobody, who can't join the namespace.
    pasta.arg("--runas").arg(format!("{}:{}", geteuid().as_raw(), getegid().as_raw()));
    pasta.arg(process.as_raw_pid().to_string());
    pasta
}

/// Whether the namespace of `process` has a default route, which pasta adds last.
pub fn is_connected(process: Pid) -> bool {
    let has = |table: &str, is_default: fn(&[&str]) -> bool| {
        let routes = fs::read_to_string(format!("/proc/{}/net/{table}", process.as_raw_pid()));
        let routes = routes.unwrap_or_default();
        routes.lines().any(|line| is_default(&line.split_whitespace().collect::<Vec<_>>()))
    };
    has("route", |words| matches!(words, [_, "00000000", ..]))
        || has("ipv6_route", |words| matches!(words, [_, "00", .., device] if *device != "lo"))
}
