//! A keeper as its bridge holds it, and the proof that a folder's sandbox has ended.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use bridge_runner::pollable;
use rustix::process::{self as sys, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use tokio::io::{Interest, unix::AsyncFd};

use super::expiry::{Expiry, ExpiryFile};
use super::{fate, leftovers};
use crate::disk::if_found;

/// The process outside a sandbox that ends it, and that exits only when all of it has.
pub struct Keeper {
    process: AsyncFd<OwnedFd>,
    /// The signal that killed it, which only the bridge that started it can learn.
    pub killed_by: OnceLock<i32>,
}

impl Keeper {
    fn of(pid: Pid) -> io::Result<Arc<Self>> {
        let process = pollable(sys::pidfd_open(pid, PidfdFlags::empty())?, Interest::READABLE)?;
        Ok(Arc::new(Self { process, killed_by: OnceLock::new() }))
    }

    /// Takes the command, so that our copies of its pipes and its socket are closed.
    pub fn spawn(mut command: Command) -> io::Result<Arc<Self>> {
        let mut child = command.spawn()?;
        let keeper = Self::of(Pid::from_child(&child)).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
        // A launch that is given up must leave no zombie.
        let reaped = keeper.clone();
        tokio::spawn(async move { reaped.exited().await });
        Ok(keeper)
    }

    pub fn find(expiry: &ExpiryFile) -> io::Result<Option<Arc<Self>>> {
        let Some(pid) = expiry.keeper()? else { return Ok(None) };
        let keeper = Self::of(pid);
        // Had it exited in between, the number could be a stranger's.
        if expiry.keeper()? == Some(pid) { keeper.map(Some) } else { Ok(None) }
    }

    pub async fn exited(&self) {
        let _ = self.process.readable().await;
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        if let Ok(Some(status)) = sys::waitid(WaitId::PidFd(self.process.as_fd()), options)
            && let Some(signal) = status.terminating_signal()
        {
            let _ = self.killed_by.set(signal);
        }
    }

    pub async fn end(&self) {
        for signal in [Signal::TERM, Signal::CONT] {
            let _ = sys::pidfd_send_signal(&self.process, signal);
        }
        self.exited().await;
    }
}

async fn end_keeper(folder: &Path) -> io::Result<()> {
    let Some(expiry) = if_found(ExpiryFile::open(folder))? else { return Ok(()) };
    // A keeper that has not taken the lock yet reads this, and starts nothing. It also ends one
    // that we can't signal, if more slowly.
    let _ = expiry.write(Expiry::PAST);
    if let Some(keeper) = Keeper::find(&expiry)? {
        if fate::is_from_first_release(folder) && fate::is_kept(folder)? {
            // That keeper removes the files as it ends, unless it has lost this one.
            ExpiryFile::remove(folder)?;
        }
        keeper.end().await;
    }
    Ok(())
}

/// Ends whatever sandbox is in `folder`, in whatever state it was left, and keeps its files. The
/// folder is then ready for a wake, which need not wait for the disk to free anything.
pub async fn halt(folder: &Path) -> io::Result<()> {
    if_found(fate::keep(folder))?;
    end_keeper(folder).await?;
    leftovers::stop(folder).await?;
    if fate::is_kept(folder)? { leftovers::reset(folder) } else { Ok(()) }
}

/// The same, but it removes the files and the folder.
pub async fn clear(folder: &Path) -> io::Result<()> {
    end_keeper(folder).await?;
    leftovers::remove(folder).await
}
