//! The process that answers a bridge.

mod directory;
mod exec;
mod routes;
mod runner;
mod streams;
mod text;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use self::runner::Runner;
use crate::process::tree;
use crate::web;

/// Serves until SIGTERM or SIGINT, and then ends everything that it started.
pub fn run(address: &str, root: Option<PathBuf>, key: String) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(address, Arc::new(Runner::new(key, root))));
    tree::kill_all();
    served
}

async fn serve(address: &str, runner: Arc<Runner>) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut child_ended = signal(SignalKind::child())?;
    listen(address, runner.clone()).map_err(|error| {
        io::Error::new(error.kind(), format!("the runner can't listen on {address}: {error}"))
    })?;
    // The profiles load while the bridge is still on its way.
    drop(runner.login_environment());
    let mut sweep = tokio::time::interval(Duration::from_secs(30));
    loop {
        tokio::select! {
            _ = child_ended.recv() => {
                tree::reap(|_, _| ());
            }
            _ = sweep.tick() => runner.table().evict(std::time::Instant::now()),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    runner.close().await;
    Ok(())
}

fn listen(address: &str, runner: Arc<Runner>) -> io::Result<()> {
    if address == "stdin" {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        if !rustix::net::sockopt::socket_acceptconn(&socket)? {
            return Err(io::Error::other("it is not a listening socket"));
        }
        // No child may keep the socket open, or a dead runner would look like a slow one.
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        let listener = UnixListener::from_std(socket.into())?;
        tokio::spawn(async move {
            loop {
                answer(web::accepted(|| listener.accept()).await.0, runner.clone());
            }
        });
        return Ok(());
    }
    let (listener, bound) = web::listen(address.parse().map_err(io::Error::other)?)?;
    let _ = writeln!(io::stdout(), "listening on {bound}");
    tokio::spawn(async move {
        loop {
            answer(web::accept_tcp(&listener).await, runner.clone());
        }
    });
    Ok(())
}

fn answer(connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, runner: Arc<Runner>) {
    tokio::spawn(web::serve(connection, move |request| routes::answer(runner.clone(), request)));
}
