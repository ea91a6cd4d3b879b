//! Starts a command's main process as a shell would, without one.

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use bridge_wire::command::Tool;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags};
use nix::sys::signal::SigSet;
use rustix::fs::{Access, FileType};
use rustix::io::Errno;
use rustix::process::{Pid, chdir};

use super::link::Job;
use super::own::fork;
use super::{signals, tool};

/// Where programs are looked for when there is no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Starts the job in a session of its own. On failure, says why on its stderr, and returns the
/// exit code that a shell would give.
pub fn start(job: &Job, stdio: [OwnedFd; 3]) -> Result<Pid, i32> {
    let ended = job.strings.split_inclusive(|byte| *byte == 0);
    let strings: Vec<_> = ended.filter_map(|bytes| CStr::from_bytes_with_nul(bytes).ok()).collect();
    let cwd = strings[0];
    let (argv, env) = strings[1..].split_at(job.argument_count);
    let name = argv.first().copied().unwrap_or(c"the runner's tool");
    let started = chdir(cwd).map_err(|error| (cwd, error)).and_then(|()| {
        match job.tool {
            Some(Tool::Transfer) => {
                start_tool(&stdio, |output| Ok(bridge_transfer::serve(io::stdin(), output)?))
            }
            Some(Tool::Restore { .. }) => start_tool(&stdio, |output| {
                Ok(bridge_transfer::history::restore(io::stdin(), output)?)
            }),
            Some(Tool::Sftp) => {
                start_tool(&stdio, |output| Ok(crate::sftp::serve(io::stdin(), output)?))
            }
            _ => start_program(argv, env, &stdio, job.has_terminal),
        }
        .map_err(|error| (name, error))
    });
    let _ = chdir(c"/");
    started.map_err(|(subject, error)| {
        let (code, reason) = match error {
            Errno::NOENT if subject == name => (127, "command not found".to_owned()),
            Errno::TOOBIG => {
                (126, "its arguments or variables are too long; pass large values on stdin".into())
            }
            _ => (126, format!("cannot be run: {}", io::Error::from(error))),
        };
        let line = format!("{:.1000}: {reason}\n", subject.to_string_lossy());
        let _ = rustix::io::write(&stdio[2], line.as_bytes());
        code
    })
}

fn start_program(
    argv: &[&CStr],
    env: &[&CStr],
    stdio: &[OwnedFd; 3],
    terminal: bool,
) -> Result<Pid, Errno> {
    let path = env.iter().find_map(|pair| pair.to_bytes().strip_prefix(b"PATH="));
    let program = locate(argv[0], path.unwrap_or(DEFAULT_PATH.as_bytes()))?;
    let spawn = if terminal { spawn_on_terminal } else { posix_spawn };
    let spawned = match spawn(&program, argv, env, stdio) {
        // A script with no `#!` line, which `execvp` too hands to the shell.
        Err(nix::Error::ENOEXEC) => {
            let argv = [&[c"sh", &program], &argv[1..]].concat();
            spawn(c"/bin/sh", &argv, env, stdio)
        }
        result => result,
    };
    spawned.map_err(|error| Errno::from_raw_os_error(error as i32))
}

fn locate(name: &CStr, path: &[u8]) -> Result<CString, Errno> {
    if name.to_bytes().contains(&b'/') {
        return Ok(name.to_owned());
    }
    let mut failure = Errno::NOENT;
    for folder in path.split(|byte| *byte == b':') {
        let folder = if folder.is_empty() { b"." } else { folder };
        let Ok(file) = CString::new([folder, b"/", name.to_bytes()].concat()) else { continue };
        if rustix::fs::stat(&file).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file()) {
            match rustix::fs::access(&file, Access::EXEC_OK) {
                Ok(()) => return Ok(file),
                Err(error) => failure = error,
            }
        }
    }
    Err(failure)
}

/// The standard library would fork for a new session; this shares memory until the `exec`.
fn posix_spawn(
    program: &CStr,
    argv: &[&CStr],
    env: &[&CStr],
    stdio: &[OwnedFd; 3],
) -> nix::Result<Pid> {
    let flags = PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into())
        | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF
        | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK;
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_flags(flags)?;
    attributes.set_sigdefault(&signals::all())?;
    attributes.set_sigmask(&SigSet::empty())?;
    let mut actions = PosixSpawnFileActions::init()?;
    for (target, fd) in (0..).zip(stdio) {
        actions.add_dup2(fd.as_raw_fd(), target)?;
    }
    let pid = nix::spawn::posix_spawn(program, &actions, &attributes, argv, env)?;
    Ok(Pid::from_raw(pid.as_raw()).expect("a new process has an id"))
}

/// `posix_spawn` can take a controlling terminal only by its name, which Landlock won't let it open.
fn spawn_on_terminal(
    program: &CStr,
    argv: &[&CStr],
    env: &[&CStr],
    stdio: &[OwnedFd; 3],
) -> nix::Result<Pid> {
    let errno = |error: io::Error| nix::Error::from_raw(error.raw_os_error().unwrap_or(libc::EIO));
    let (mut failures, mut failure) = io::pipe().map_err(errno)?;
    let become_program = || -> io::Result<Infallible> {
        signals::reset_for_command();
        rustix::process::setsid()?;
        rustix::process::ioctl_tiocsctty(&stdio[0])?;
        rustix::stdio::dup2_stdin(&stdio[0])?;
        rustix::stdio::dup2_stdout(&stdio[1])?;
        rustix::stdio::dup2_stderr(&stdio[2])?;
        Ok(nix::unistd::execve(program, argv, env)?)
    };
    let child = fork(move || {
        let Err(error) = become_program();
        failure.write_all(&(errno(error) as i32).to_ne_bytes()).is_err().into()
    });
    let child = child.map_err(errno)?;
    let mut number = [0; 4];
    if failures.read_exact(&mut number).is_err() {
        return Ok(child);
    }
    _ = rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty());
    Err(nix::Error::from_raw(i32::from_ne_bytes(number)))
}

fn start_tool(stdio: &[OwnedFd; 3], serve: tool::Serve) -> Result<Pid, Errno> {
    fork(|| {
        tool::run(stdio, serve).map_err(|error| writeln!(io::stderr(), "{error}")).is_err().into()
    })
    .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::AGAIN))
}
