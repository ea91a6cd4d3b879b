//! The process round a local runner. It is outside the sandbox, so it can be trusted to end it:
//! on SIGTERM, at its expiry when no bridge is there to, and when the runner dies. It exits only
//! once every process is gone, and removes the sandbox's folder before it does.

mod expiry;
mod remove;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bridge_wire::runner::{KEY_HEADER, KEY_VARIABLE, RunnerStatus};
pub use expiry::{Expiry, ExpiryFile, now_ms};
pub use remove::remove_tree;
use rustix::event::PollFlags;
use rustix::process::{Pid, Signal};

use crate::process::{self, signals::Signals, tree};

/// The name, in a sandbox's folder, of the folder that commands can write in.
pub const ROOT: &str = "root";
/// How far behind its bridge a keeper acts, so that a running bridge always decides.
const GRACE_MS: u64 = 3_000;
/// How many times in a row a runner may fail to say whether it is idle.
const MOST_SILENCES: u32 = 3;

/// The path of the runner's socket in an open folder. It is short, as a socket's path must be,
/// however long the folder's is.
pub fn socket_path(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/socket", folder.as_raw_fd()).into()
}

pub(crate) fn run(
    folder: &Path,
    tied: bool,
    key: &str,
    program: &OsStr,
    args: &[OsString],
) -> io::Result<()> {
    // Out of reach of the terminal that started the bridge.
    let _ = rustix::process::setsid();
    let signals = Signals::hear(&[libc::SIGCHLD, libc::SIGTERM])?;
    let expiry = ExpiryFile::open(folder)?;
    expiry.claim()?;
    let opened = File::open(folder)?;
    let mut command = std::process::Command::new(program);
    let runner =
        process::spawn_tied(command.args(args).env(KEY_VARIABLE, key)).map_err(|error| {
            io::Error::new(error.kind(), format!("can't run {}: {error}", program.display()))
        })?;
    // The runner alone may hold its socket open.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;

    let stderr = io::stderr();
    let bridge = tied.then(|| (stderr.as_fd(), PollFlags::empty()));
    let (mut running, mut silences) = (true, 0);
    while running && silences < MOST_SILENCES {
        let woken = signals.wait(bridge, Some(Duration::from_secs(1)));
        tree::reap(|pid, _| running &= pid != runner);
        if woken.ready || woken.terminated || expiry.is_removed() {
            break;
        }
        let Ok(Expiry { ends_at, held_until, active_at, idle_ms }) = expiry.read() else {
            continue;
        };
        let passed = |time: u64| time.saturating_add(GRACE_MS) <= now_ms();
        if passed(ends_at.min(held_until)) {
            break;
        }
        if running && passed(active_at.saturating_add(idle_ms)) {
            match ask_idle_ms(&opened, key) {
                Some(idle) if idle >= idle_ms.saturating_add(GRACE_MS) => break,
                Some(_) => silences = 0,
                None => silences += 1,
            }
        }
    }
    end_processes(&signals, running.then_some(runner));
    if expiry.is_removed() {
        // Whatever has the folder's name by now is not ours.
        return Ok(());
    }
    // The expiry file goes last, since a bridge finds us by it.
    remove_tree(&folder.join(ROOT))?;
    remove_tree(folder)
}

fn end_processes(signals: &Signals, runner: Option<Pid>) {
    // All else follows the runner by itself, which mostly saves a search of /proc.
    if let Some(unreaped) = runner {
        let _ = rustix::process::kill_process(unreaped, Signal::KILL);
    }
    let until = Instant::now() + Duration::from_millis(50);
    while tree::reap(|_, _| ())
        && let Some(left) = until.checked_duration_since(Instant::now())
    {
        signals.wait(None, Some(left));
    }
    tree::kill_all();
}

/// Code in the sandbox can forge or drag out the answer, so it runs on a thread, under a limit.
fn ask_idle_ms(folder: &File, key: &str) -> Option<u64> {
    let (path, (answer, answered)) = (socket_path(folder), std::sync::mpsc::channel());
    let request = format!("GET /status HTTP/1.0\r\n{KEY_HEADER}: {key}\r\n\r\n");
    let ask = move || {
        let (mut socket, mut reply) = (UnixStream::connect(path).ok()?, String::new());
        socket.write_all(request.as_bytes()).ok()?;
        socket.take(bridge_wire::MAX_BODY_BYTES as u64).read_to_string(&mut reply).ok()?;
        let status: RunnerStatus = serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()?;
        answer.send(status.idle_ms).ok()
    };
    std::thread::Builder::new().spawn(ask).ok()?;
    answered.recv_timeout(Duration::from_secs(3)).ok()
}
