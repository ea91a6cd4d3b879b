//! A system call that waits for the keeper's answer, and what can be learned of its caller.

use std::ffi::{CStr, CString};
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

pub enum Answer {
    /// The keeper has done what was asked.
    Done,
    /// The kernel makes the call, under Landlock. This must never rest on a check of the caller's
    /// memory or descriptors, which its other threads can change.
    Proceed,
    /// The answer has been given, or another thread will give it.
    Elsewhere,
}

#[derive(Clone)]
pub struct Call {
    listener: Arc<OwnedFd>,
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

impl Call {
    pub fn receive(listener: &Arc<OwnedFd>) -> Result<Self> {
        // SAFETY: it is all numbers, and it is what this request fills.
        let notice = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?;
            notice
        };
        Ok(Self {
            listener: listener.clone(),
            id: notice.id,
            thread: notice.pid,
            number: notice.data.nr.into(),
            arguments: notice.data.args,
        })
    }

    /// An argument that the kernel reads as an `int`.
    pub fn integer(&self, position: usize) -> i32 {
        self.arguments[position] as i32
    }

    /// If the caller still waits, then all that was read under its number was its own.
    pub fn confirm(&self) -> Result<()> {
        let mut id = self.id;
        // SAFETY: this request reads a `u64`.
        unsafe { control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(drop)
    }

    pub fn answer(&self, answer: Result<Answer>) {
        let (error, flags) = match answer {
            Ok(Answer::Elsewhere) => return,
            Ok(Answer::Done) => (0, 0),
            Ok(Answer::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (-error.raw_os_error(), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // SAFETY: it is what this request reads. It fails only if the caller has been killed.
        _ = unsafe { control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Answers with a copy of `file`, and returns the number that the caller has it under.
    pub fn give(&self, file: BorrowedFd, closes_on_exec: bool) -> Result<RawFd> {
        let mut gift = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: it is what this request reads.
        unsafe { control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) }
    }

    /// The path by which the keeper finds one of the caller's descriptors.
    pub fn descriptor(&self, number: RawFd) -> String {
        format!("/proc/{}/fd/{number}", self.thread)
    }

    /// Fills `bytes` from the caller's memory.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        if self.read_some(address, bytes)? == bytes.len() { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn read_path(&self, address: u64) -> Result<CString> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.read_some(address, &mut bytes)?;
        let path = CStr::from_bytes_until_nul(&bytes[..length]);
        path.map(CString::from).map_err(|_| Errno::NAMETOOLONG)
    }

    fn read_some(&self, address: u64, bytes: &mut [u8]) -> Result<usize> {
        let path = format!("/proc/{}/mem", self.thread);
        let memory = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::pread(memory, bytes, address).map_err(|_| Errno::FAULT)
    }
}

/// The number after `label` in a file of `/proc`.
pub fn number_in(path: &str, label: &str) -> Option<u32> {
    // A process's name need not be UTF-8.
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.lines().find_map(|line| line.strip_prefix(label))?.trim().parse().ok()
}

/// # Safety
/// `argument` must be of the type that `request` takes.
unsafe fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
    // SAFETY: the caller has promised it.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        ..0 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        result => Ok(result),
    }
}
