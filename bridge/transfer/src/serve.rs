//! The sandbox's end of every kind of transfer.

use std::io::{Read, Write};

use crate::error::Result;
use crate::job::{Direction, Job};
use crate::receive::{places, receive};
use crate::send::send;
use crate::stream::{Input, Output, respond, version};
use crate::workspace;

/// Answers the host. Relative paths start at the current folder.
///
/// It returns when the job is done, without waiting for the end of its input. After a failure the
/// host may still be writing, so the caller must close `reader`, as exiting does.
pub fn serve(mut reader: impl Read, mut writer: impl Write) -> Result<()> {
    respond(&mut reader, &mut writer, |version, input, output| match version {
        version::WORKSPACE => workspace::answer(input, output),
        _ => answer(input, output),
    })
}

fn answer(input: &mut Input, output: &mut Output) -> Result<()> {
    let mut job = Job::read(input)?;
    match job.direction {
        Direction::Pull => {
            job.find_repositories(|mapping| &mapping.source);
            send(&job, input, output, &mut |_| {})?;
        }
        Direction::Push => {
            let (places, _turn) = places(&job, &|| false)?;
            if receive(&job, &places, input, output, &mut |_| {})?.had_entries {
                output.flag(true)?;
                output.end_turn()?;
            }
        }
    }
    Ok(())
}
