//! The process that answers a bridge.

mod alive;
mod collection;
mod control;
mod directory;
mod exec;
mod gate;
mod parts;
mod prepare;
mod preview;
mod routes;
mod runner;
mod script;
mod seal;
mod start;
mod steps;
mod streams;
mod text;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_wire::runner::{LINGER_MS, Stop};
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{interval, sleep, timeout};

use self::runner::Runner;
use crate::lock::lock;
use crate::log;
use crate::process::{GRACE, host_name, tree};

/// Serves until it is told to shut down, and then ends everything that it started.
pub fn run(address: &str, root: Option<PathBuf>, key: String) -> io::Result<()> {
    log::start();
    if let Err(error) = host_name::shorten() {
        tracing::warn!(cause = %error, "the host name could not be shortened and listed");
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(address, Arc::new(Runner::new(key, root))));
    tree::kill_all();
    served
}

async fn serve(address: &str, runner: Arc<Runner>) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(tidy(runner.clone(), signal(SignalKind::child())?));
    listen(address, &runner).map_err(|error| {
        io::Error::new(error.kind(), format!("the runner can't listen on {address}: {error}"))
    })?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        boot = runner.boot_id,
        "the runner started"
    );
    // The profiles load while the bridge is still on its way.
    drop(runner.login_environment());
    let cause = tokio::select! {
        cause = finish_on_term(&runner, &mut terminate) => cause,
        _ = interrupt.recv() => "SIGINT",
    };
    tracing::info!(cause, "the runner is shutting down");
    runner.close();
    let _ = runner.stop(Stop::default(), GRACE).await;
    // Gives clients a moment to hear how their commands ended.
    sleep(Duration::from_millis(10)).await;
    Ok(())
}

/// Waits for TERM, and then for the running commands, or for a bridge that is to save the files.
/// Returns why it waits no longer.
async fn finish_on_term(runner: &Runner, terminate: &mut Signal) -> &'static str {
    terminate.recv().await;
    runner.close();
    tracing::info!("SIGTERM came: running commands may finish, and new ones are refused");
    let is_needed = || {
        let lingers = lock(&runner.terms).lingers;
        lingers || runner.table().busy(Instant::now()).next().is_some()
    };
    let finished = async {
        while is_needed() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        finished = timeout(Duration::from_millis(LINGER_MS), finished) => match finished {
            Ok(()) => "SIGTERM",
            Err(_) => "the grace after SIGTERM ran out",
        },
        _ = terminate.recv() => "a second SIGTERM",
    }
}

/// Reaps the children that have ended, and forgets old commands.
async fn tidy(runner: Arc<Runner>, mut child_ended: Signal) {
    let mut sweep = interval(Duration::from_secs(30));
    loop {
        tokio::select! {
            _ = child_ended.recv() => {
                tree::reap(|_, _| ());
            }
            _ = sweep.tick() => runner.table().evict(Instant::now()),
        }
    }
}

fn listen(address: &str, runner: &Arc<Runner>) -> io::Result<()> {
    let router = routes::router(runner.clone());
    if address == "stdin" {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        if !rustix::net::sockopt::socket_acceptconn(&socket)? {
            return Err(io::Error::other("it is not a listening socket"));
        }
        // No child may keep the socket open, or a dead runner would look like a slow one.
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        tokio::spawn(bridge_http::serve(UnixListener::from_std(socket.into())?, router, |_| false));
        return Ok(());
    }
    let (listener, bound) = bridge_http::listen(address.parse().map_err(io::Error::other)?)?;
    runner.ports.own.get_or_init(|| bound.port());
    let _ = writeln!(io::stdout(), "listening on {bound}");
    tokio::spawn(bridge_http::serve(listener, router, |_| false));
    Ok(())
}
