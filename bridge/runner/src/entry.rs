//! The runner's command line.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use bridge_wire::runner::KEY_VARIABLE;

use crate::{keeper, process, server};

const USAGE: &str = "\
Runs commands inside one sandbox, for a bridge that knows the key in EVERMORE_RUNNER_KEY.

usage: evermore-runner --listen ADDRESS [--root DIR]
       evermore-runner --keep DIR [--tied] -- PROGRAM [ARGUMENT...]

  --listen ADDRESS  an IP address and port, or `stdin` for a listening Unix socket
  --root DIR        the sandbox is only this folder: make directories inside it
  --keep DIR        run PROGRAM until DIR's expiry, then end all that it started and remove DIR
  --tied            also do so once nothing reads stderr";

pub fn run(args: Vec<OsString>) -> io::Result<()> {
    let misuse = |problem: &str| io::Error::other(format!("{problem}\n\n{USAGE}"));
    let (mut listen, mut root, mut keep, mut tied) = (None, None, None, false);
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        let name = arg.to_string_lossy();
        let mut value = || args.next().ok_or_else(|| misuse(&format!("{name} needs a value")));
        match &*name {
            "--listen" => listen = Some(value()?.to_string_lossy().into_owned()),
            "--root" => root = Some(std::path::absolute(value()?)?),
            "--keep" => keep = Some(PathBuf::from(value()?)),
            "--tied" => tied = true,
            "--help" | "-h" => return writeln!(io::stdout(), "{USAGE}"),
            "--version" | "-V" => {
                return writeln!(io::stdout(), "evermore-runner {}", env!("CARGO_PKG_VERSION"));
            }
            "--" => break,
            _ => return Err(misuse(&format!("unknown argument {name:?}"))),
        }
    }
    let program: Vec<_> = args.collect();
    match (listen, keep, program.split_first()) {
        (Some(address), None, None) => server::run(&address, root, begin()?),
        (None, Some(folder), Some((program, args))) => {
            keeper::run(&folder, tied, &begin()?, program, args)
        }
        _ => Err(misuse("give either --listen, or --keep and a program")),
    }
}

/// Readies this process to own others, and returns the key.
fn begin() -> io::Result<String> {
    let key =
        process::take_secret(KEY_VARIABLE).filter(|key| !key.is_empty()).ok_or_else(|| {
            io::Error::other(format!(
                "{KEY_VARIABLE} is not set; the bridge sets it to a random key"
            ))
        })?;
    process::prepare()?;
    Ok(key)
}
