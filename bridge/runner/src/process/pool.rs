//! The server's side of its supervisors, which are kept between commands to save a fork.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use rustix::io::Errno;
use rustix::net::RecvFlags;
use rustix::process::{Pid, Rlimit};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::RwLock;

use super::link::{self, Order};
use super::{nursery, thread, tree};
use crate::descriptors::allow_many_descriptors;
use crate::lock::lock;

const MOST_IDLE: usize = 16;

pub struct Pool {
    files: Rlimit,
    nursery: tokio::sync::Mutex<Option<(UnixStream, Pid)>>,
    /// Held for reading while there is a supervisor whose process id is not known yet.
    forking: RwLock<()>,
    idle: Mutex<Vec<Supervisor>>,
}

impl Pool {
    pub fn new() -> Self {
        let files = allow_many_descriptors();
        Self { files, nursery: None.into(), forking: RwLock::new(()), idle: Mutex::default() }
    }

    /// A supervisor with no command.
    pub async fn take(&self) -> io::Result<Supervisor> {
        if let Some(idle) =
            std::iter::from_fn(|| lock(&self.idle).pop()).find(|it| is_open(&it.socket))
        {
            return Ok(idle);
        }
        let _forking = self.forking.read().await;
        let mut supervisor =
            Supervisor { pid: None, socket: self.fork().await?, unread: Vec::new() };
        // A fork that failed shows when the first report is missing.
        supervisor.pid = supervisor.receive().await.and_then(Pid::from_raw);
        Ok(supervisor)
    }

    async fn fork(&self) -> io::Result<UnixStream> {
        let mut slot = self.nursery.lock().await;
        // There is none at first, nor after a command has killed it.
        let (nursery, _) = match slot.take().filter(|(socket, _)| is_open(socket)) {
            Some(nursery) => slot.insert(nursery),
            None => {
                let _alone = thread::alone().await;
                let (socket, pid) = nursery::start(self.files)?;
                slot.insert((registered(socket)?, pid))
            }
        };
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        nursery
            .async_io(Interest::WRITABLE, || link::send(&*nursery, &[0], &[theirs.as_fd()]))
            .await?;
        registered(ours)
    }

    /// Kills every process but the nursery, the idle supervisors, and the `busy` ones with all that
    /// is under them. Returns whether there were any.
    pub async fn kill_all_but(&self, busy: impl FnOnce() -> HashSet<Pid>) -> bool {
        let _none_forking = self.forking.write().await;
        let nursery = self.nursery.lock().await.as_ref().map(|(_, pid)| *pid);
        let mut spared = busy();
        spared.extend(lock(&self.idle).iter().filter_map(|idle| idle.pid));
        tree::kill_around(nursery, |pid| spared.contains(&pid))
    }

    /// Keeps a supervisor that has reported itself vacant.
    pub fn give_back(&self, supervisor: Supervisor) {
        let mut idle = lock(&self.idle);
        if idle.len() < MOST_IDLE {
            idle.push(supervisor);
        }
    }
}

fn registered(socket: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Whether a process that should have nothing to say is still there.
fn is_open(socket: &UnixStream) -> bool {
    rustix::net::recv(socket, &mut [0], RecvFlags::PEEK) == Err(Errno::AGAIN)
}

/// Dropping it makes the supervisor kill what it watches, and exit.
pub struct Supervisor {
    pub pid: Option<Pid>,
    socket: UnixStream,
    unread: Vec<u8>,
}

impl Supervisor {
    /// Sends an order, with the stdio that goes with it.
    pub async fn send(&mut self, order: &Order, stdio: Option<[OwnedFd; 3]>) -> io::Result<()> {
        let bytes = order.encode();
        let mut sent = 0;
        if let Some(stdio) = stdio {
            let fds = stdio.each_ref().map(AsFd::as_fd);
            let send = || link::send(&self.socket, &bytes, &fds);
            sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        }
        self.socket.write_all(&bytes[sent..]).await
    }

    /// Its process id at first, and then each report; none if it has died. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Ok((message, rest)) = postcard::take_from_bytes(&self.unread) {
                self.unread = rest.to_vec();
                return Some(message);
            }
            self.socket.read_buf(&mut self.unread).await.ok().filter(|count| *count > 0)?;
        }
    }
}
