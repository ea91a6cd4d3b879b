//! The process that owns one command's tree at a time: its deadline, its signals and its end.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::link::{Order, Report, encode};
use super::own::adopt_orphans;
use super::signals::Signals;
use super::{spawn, tree};

/// The usual time between TERM and KILL.
pub const GRACE: Duration = Duration::from_secs(2);
/// How often KILL is repeated, for processes that were being born during the last round.
const KILL_AGAIN: Duration = Duration::from_millis(50);
/// How long to hold the exit record for a process that KILL doesn't end.
const GIVE_UP: Duration = Duration::from_secs(2);

/// Serves the server's orders until it is gone, and then leaves nothing running.
pub fn run(server: &UnixStream) -> io::Result<()> {
    let signals = Signals::hear_children()?;
    adopt_orphans()?;
    let _ = serve(server, &signals);
    tree::kill_all();
    Ok(())
}

/// Begins by sending its process id.
fn serve(mut server: &UnixStream, signals: &Signals) -> io::Result<()> {
    server.write_all(&encode(&rustix::process::getpid().as_raw_pid()))?;
    loop {
        // Any other order is for a command that has just ended.
        let (Order::Run(job), fds) = Order::receive(server)? else { continue };
        let deadline = Instant::now() + Duration::from_millis(job.timeout_ms);
        let stdio = fds.try_into().map_err(|_| io::Error::other("stdio did not arrive"))?;
        let last = match spawn::start(&job, stdio) {
            Ok(main) => watch(server, signals, main, deadline)?,
            Err(code) => Report { status: code << 8, timed_out: false, vacant: true },
        };
        server.write_all(&encode(&last))?;
    }
}

/// Returns the last report, once no descendant is left.
fn watch(
    mut server: &UnixStream,
    signals: &Signals,
    main: Pid,
    deadline: Instant,
) -> io::Result<Report> {
    let mut status = None;
    let mut reported = false;
    let mut timed_out = false;
    let mut kill_at: Option<Instant> = None;
    loop {
        let limit = match kill_at {
            Some(at) if at.elapsed() > GIVE_UP => Some(GRACE),
            Some(at) => Some(at.saturating_duration_since(Instant::now()).max(KILL_AGAIN)),
            None => status.is_none().then(|| deadline.saturating_duration_since(Instant::now())),
        };
        let has_order = signals.wait(server, limit);
        let vacant = !tree::reap(|pid, ended| status = status.or((pid == main).then_some(ended)));
        if let Some(status) = status {
            let report = Report { status, timed_out, vacant };
            if vacant {
                return Ok(report);
            }
            // A tree that is being ended is reported only once all of it has.
            if !reported && kill_at.is_none_or(|at| at.elapsed() > GIVE_UP) {
                server.write_all(&encode(&report))?;
                reported = true;
            }
        }
        let order = has_order.then(|| Order::receive(server)).transpose()?.map(|(order, _)| order);
        if let (Some(Order::Signal(number)), None) = (&order, status) {
            // SAFETY: takes no pointers. `main` is not reaped, so the number still names its group.
            unsafe { libc::killpg(main.as_raw_pid(), *number) };
        }
        let overdue = status.is_none() && Instant::now() >= deadline;
        let grace = match order {
            Some(Order::Cancel(grace)) => Some(grace),
            _ => overdue.then_some(GRACE),
        };
        match (kill_at, grace) {
            (None, Some(grace)) => {
                timed_out = overdue;
                kill_at = Some(Instant::now() + grace);
                tree::signal(&[Signal::TERM, Signal::CONT], |_| false);
            }
            (Some(at), _) if Instant::now() >= at => _ = tree::signal(&[Signal::KILL], |_| false),
            _ => {}
        }
    }
}
