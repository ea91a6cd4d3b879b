//! The way to a sandbox, for work that may take more than one conversation with it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};

use crate::error::{Error, Result};
use crate::format::Format;
use crate::mapping::Progress;

/// The host's part of one conversation: it reads what the sandbox says, and writes to it.
pub type Conversation<'a> = dyn FnMut(&mut dyn Read, &mut dyn Write) -> Result<()> + 'a;

pub trait Sandbox {
    /// Starts [`serve`](crate::serve) in the sandbox, has `conversation` talk to it, and ends it.
    fn converse(&self, conversation: &mut Conversation) -> Result<()>;

    /// Whether the caller wants the work given up. Its streams then fail too.
    fn is_stopped(&self) -> bool {
        false
    }

    fn progress(&self, _progress: Progress) {}
}

/// The sandbox's end is this function, on a thread of this process.
pub(crate) struct OnThread(pub fn(PipeReader, PipeWriter) -> Result<()>);

impl Sandbox for OnThread {
    fn converse(&self, conversation: &mut Conversation) -> Result<()> {
        let (input, mut to_input) = io::pipe().map_err(Error::stream)?;
        let (mut from_output, output) = io::pipe().map_err(Error::stream)?;
        std::thread::scope(move |scope| {
            scope.spawn(move || self.0(input, output));
            conversation(&mut from_output, &mut to_input)
        })
    }
}

/// [`Sandbox::converse`], for a conversation that has a result. After a failure it starts again in
/// another format, if that may help.
pub(crate) fn ask<T>(
    sandbox: &dyn Sandbox,
    mut conversation: impl FnMut(Format, &mut dyn Read, &mut dyn Write) -> Result<T>,
) -> Result<T> {
    let mut attempt = |format| {
        let mut answer = None;
        sandbox.converse(&mut |reader, writer| {
            conversation(format, reader, writer).map(|value| answer = Some(value))
        })?;
        answer.ok_or_else(|| Error::stream("it was never opened"))
    };
    attempt(Format::Parts).or_else(|error| attempt(Format::Parts.after(&error).ok_or(error)?))
}
