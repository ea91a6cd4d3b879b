//! The server's ends of a command's pipes, or of its terminal.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll};

use bridge_wire::command::TerminalSize;
use bridge_wire::frame::Stream;
use bytes::Bytes;
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};
use tokio::io::{Interest, unix::AsyncFd};

use crate::pipe_size::{USUAL_PIPE_BYTES, widen_pipe};
use crate::process::pollable;
use crate::stdin::StdinBuffer;

/// The most that is read at once.
const READ_BYTES: usize = 256 << 10;
/// Ctrl-D, a terminal's end of input.
const END_OF_INPUT: u8 = 4;

/// A buffer for up to `most` bytes. It fits what is waiting, because the log keeps this very buffer.
pub fn read_buffer(from: impl AsFd, most: usize) -> Vec<u8> {
    let waiting = ioctl_fionread(from).unwrap_or(0) as usize;
    Vec::with_capacity(waiting.max(64).min(most).min(READ_BYTES))
}

struct End {
    fd: AsyncFd<OwnedFd>,
    widened: bool,
    /// Whether the latest read gave EIO, with which a terminal closes.
    gave_eio: bool,
}

impl End {
    fn new(fd: OwnedFd, interest: Interest) -> io::Result<Self> {
        ioctl_fionbio(&fd, true)?;
        Ok(Self { fd: pollable(fd, interest)?, widened: false, gave_eio: false })
    }

    fn note_moved(&mut self, count: usize) {
        if count >= USUAL_PIPE_BYTES / 2 && !std::mem::replace(&mut self.widened, true) {
            widen_pipe(&self.fd);
        }
    }
}

/// One of a command's outputs, until it closes.
pub struct Source {
    pub stream: Stream,
    end: Option<End>,
}

impl Source {
    pub fn is_open(&self) -> bool {
        self.end.is_some()
    }

    /// How many bytes are in the pipe.
    pub fn waiting(&self) -> usize {
        self.end.as_ref().and_then(|end| ioctl_fionread(&end.fd).ok()).unwrap_or(0) as usize
    }

    /// What is there now, up to `most`; none if it is quiet or has closed. Empty while it is
    /// closing, and the caller must then read again.
    pub fn read(&mut self, most: usize) -> Option<Bytes> {
        let end = self.end.as_mut()?;
        let mut buffer = read_buffer(&end.fd, most);
        let read = rustix::io::read(&end.fd, rustix::buffer::spare_capacity(&mut buffer));
        let follows_eio = std::mem::replace(&mut end.gave_eio, read == Err(Errno::IO));
        match read {
            Err(Errno::AGAIN) => return None,
            Ok(count @ 1..) => end.note_moved(count),
            // Linux looks for input first and for a close second, so a last write that falls
            // between the two gives EIO too. The next read has those bytes.
            Err(Errno::IO) if !follows_eio => {}
            Ok(0) | Err(_) => self.end = None,
        }
        Some(buffer.into())
    }

    fn poll_read(&mut self, context: &mut Context, most: usize) -> Option<Bytes> {
        while self.end.as_ref()?.fd.poll_read_ready(context).is_ready() {
            if let Some(bytes) = self.read(most) {
                return Some(bytes);
            }
            if let Poll::Ready(Ok(mut ready)) = self.end.as_ref()?.fd.poll_read_ready(context) {
                ready.clear_ready();
            }
        }
        None
    }
}

/// Stdout and stderr.
pub struct Outputs(pub [Source; 2]);

impl Outputs {
    pub fn is_open(&self) -> bool {
        self.0.iter().any(Source::is_open)
    }

    /// Waits for output or a close, and reads up to `most` from each stream, so neither starves.
    pub async fn next(&mut self, most: usize) -> impl Iterator<Item = (Stream, Bytes)> + use<> {
        std::future::poll_fn(|context| {
            let read = self.0.each_mut().map(|it| Some((it.stream, it.poll_read(context, most)?)));
            match read {
                [None, None] => Poll::Pending,
                read => Poll::Ready(read.into_iter().flatten()),
            }
        })
        .await
    }
}

/// A command's stdin, until it is closed.
pub struct Input {
    end: Option<End>,
    terminal: bool,
    mid_line: bool,
}

impl Input {
    /// Gives the command what it will take now. Ready once the buffer has changed.
    pub fn poll_feed(&mut self, context: &mut Context, buffer: &mut StdinBuffer) -> Poll<()> {
        loop {
            let Some(end) = &mut self.end else { return Poll::Pending };
            let spent = buffer.is_spent();
            let pending = buffer.pending();
            let bytes = match (spent, self.terminal) {
                (false, _) => pending,
                // In mid-line, the first one only hands the line over.
                (true, true) => &[END_OF_INPUT; 2][..1 + usize::from(self.mid_line)],
                (true, false) => break,
            };
            match (!bytes.is_empty()).then(|| rustix::io::write(&end.fd, bytes)) {
                // With nothing to write, this still hears of the reader's leaving.
                None | Some(Err(Errno::AGAIN)) => {
                    match std::task::ready!(end.fd.poll_write_ready(context)) {
                        Ok(mut ready) if !ready.ready().is_write_closed() => ready.clear_ready(),
                        _ => break,
                    }
                }
                Some(Ok(count @ 1..)) if !spent => {
                    self.mid_line = !matches!(bytes[count - 1], b'\n' | b'\r');
                    end.note_moved(count);
                    buffer.consume(count);
                    return Poll::Ready(());
                }
                Some(_) => break,
            }
        }
        self.end = None;
        buffer.abandon();
        Poll::Ready(())
    }
}

/// Where a command's stderr goes, unless it has a terminal.
#[derive(Clone, Copy)]
pub enum Stderr {
    Apart,
    /// Only one pipe for both streams keeps the order in which they were written.
    WithStdout,
}

pub struct Pipes {
    pub input: Input,
    pub outputs: Outputs,
    pub terminal: Option<OwnedFd>,
    /// The command's own ends.
    pub stdio: [OwnedFd; 3],
}

impl Pipes {
    pub fn open(
        terminal: Option<TerminalSize>,
        has_input: bool,
        stderr: Stderr,
    ) -> io::Result<Self> {
        let (input, stdout, stderr, terminal, stdio) = if let Some(size) = terminal {
            let (master, slave) = open_terminal(size)?;
            let stdio = [slave.try_clone()?, slave.try_clone()?, slave];
            (Some(master.try_clone()?), master.try_clone()?, None, Some(master), stdio)
        } else {
            let pipe = || pipe_with(PipeFlags::CLOEXEC);
            let (stdin, input) = match has_input {
                true => pipe().map(|(read, write)| (read, Some(write)))?,
                false => (File::open("/dev/null")?.into(), None),
            };
            let stdout = pipe()?;
            let stderr = match stderr {
                Stderr::Apart => pipe().map(|(read, write)| (Some(read), write))?,
                Stderr::WithStdout => (None, stdout.1.try_clone()?),
            };
            (input, stdout.0, stderr.0, None, [stdin, stdout.1, stderr.1])
        };
        let end = |fd: Option<_>, interest| fd.map(|fd| End::new(fd, interest)).transpose();
        let source = |stream, fd| end(fd, Interest::READABLE).map(|end| Source { stream, end });
        let end = end(input, Interest::WRITABLE)?;
        Ok(Self {
            input: Input { end, terminal: terminal.is_some(), mid_line: false },
            outputs: Outputs([
                source(Stream::Stdout, Some(stdout))?,
                source(Stream::Stderr, stderr)?,
            ]),
            terminal,
            stdio,
        })
    }
}

fn open_terminal(size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    resize(&master, size);
    Ok((master, slave))
}

pub fn resize(terminal: &OwnedFd, size: TerminalSize) {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    let _ = termios::tcsetwinsize(terminal, size);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_terminal_gives_the_output_that_comes_after_one_eio_and_then_ends() {
        let size = TerminalSize { columns: 80, rows: 24 };
        let pipes = Pipes::open(Some(size), false, Stderr::Apart).unwrap();
        let master = pipes.terminal.unwrap();
        let [mut source, _] = pipes.outputs.0;
        drop(pipes.stdio);
        for text in ["late", "later"] {
            assert_eq!(source.read(64).unwrap(), "");
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
            let slave = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
            rustix::io::write(slave, text.as_bytes()).unwrap();
            assert_eq!(source.read(64), Some(text.into()));
        }
        assert_eq!(std::iter::from_fn(|| source.read(64)).take(3).count(), 2);
        assert!(!source.is_open());
    }
}
