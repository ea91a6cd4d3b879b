//! The runner's command line.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use bridge_wire::egress::gateway::resolver_config;
use bridge_wire::runner::KEY_VARIABLE;

use crate::egress::uplink;
use crate::setup::{SETUP_VARIABLE, Setup};
use crate::{limits, process, server};

const USAGE: &str = "\
Runs commands inside one sandbox, for a bridge that knows the key in EVERMORE_RUNNER_KEY.

usage: evermore-runner --listen ADDRESS [--root DIR] [--handover PATH]

  --listen ADDRESS  an IP address and port, or `stdin` for a listening Unix socket
  --root DIR        the sandbox is only this folder: make directories inside it
  --handover PATH   take stdin, stderr and the key from the keeper at this socket, and exit with it";

pub fn run(args: Vec<OsString>) -> io::Result<()> {
    let misuse = |problem: &str| io::Error::other(format!("{problem}\n\n{USAGE}"));
    let mut listen = None;
    let mut root = None;
    let mut handover = None;
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        let name = arg.to_string_lossy();
        let mut value = || args.next().ok_or_else(|| misuse(&format!("{name} needs a value")));
        match &*name {
            "--listen" => listen = Some(value()?.to_string_lossy().into_owned()),
            "--root" => root = Some(std::path::absolute(value()?)?),
            "--handover" => handover = Some(PathBuf::from(value()?)),
            "--help" | "-h" => return writeln!(io::stdout(), "{USAGE}"),
            "--version" | "-V" => {
                return writeln!(io::stdout(), "evermore-runner {}", env!("CARGO_PKG_VERSION"));
            }
            _ => return Err(misuse(&format!("unknown argument {name:?}"))),
        }
    }
    let address = listen.ok_or_else(|| misuse("give --listen"))?;
    let key = begin(handover.as_deref())?;
    limits::check()?;
    limits::cap_processes()?;
    server::run(&address, root, key)
}

/// Readies this process to own others, and returns the key.
fn begin(handover: Option<&Path>) -> io::Result<String> {
    let mut key = process::take_secret(KEY_VARIABLE).filter(|key| !key.is_empty());
    let mut setup = process::take_secret(SETUP_VARIABLE);
    process::prepare()?;
    let mut keeper = None;
    if let Some(socket) = handover {
        let (connection, given) = process::handover::take(socket)?;
        keeper = Some(connection);
        (key, setup) = Some(given).unzip();
    }
    setup.as_deref().map(Setup::set).transpose()?;
    if let Some(keeper) = keeper.filter(|_| Setup::get().makes_uplink) {
        hand_uplink_to(&keeper).map_err(|error| {
            io::Error::other(format!("its network could not be linked to the gateway: {error}"))
        })?;
    }
    key.ok_or_else(|| {
        io::Error::other(format!("{KEY_VARIABLE} is not set; the bridge sets it to a random key"))
    })
}

fn hand_uplink_to(keeper: &UnixStream) -> io::Result<()> {
    let uplink = uplink::make()?;
    uplink::give_up_rights()?;
    if Setup::get().names_resolver {
        std::fs::create_dir_all("/etc")?;
        std::fs::write("/etc/resolv.conf", resolver_config())?;
    }
    process::send_descriptors(keeper, &[0], &[uplink.as_fd()]).map(drop)
}
