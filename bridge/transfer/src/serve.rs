//! The sandbox's end of every kind of transfer.

use std::io::{Read, Write};

use crate::error::Result;
use crate::job::{Direction, Job};
use crate::mapping::Totals;
use crate::receive::{places, receive};
use crate::send::send;
use crate::stream::version::{MAPPINGS, REVIEW, WORKSPACE};
use crate::stream::{Input, Output};
use crate::workspace::{self, Links};

/// Answers the host in its version, and tells it of any failure. Relative paths start at the current folder.
///
/// It returns when the job is done, without waiting for the end of its input. After a failure the
/// host may still be writing, so the caller must close `reader`, as exiting does.
pub fn serve(reader: impl Read, writer: impl Write) -> Result<()> {
    serve_with(reader, writer, Links::FollowedIfNamed)
}

pub(crate) fn serve_with(
    mut reader: impl Read,
    mut writer: impl Write,
    links: Links,
) -> Result<()> {
    let mut input = Input::new(&mut reader, "host", MAPPINGS);
    let version = input.greeting(MAPPINGS..=REVIEW);
    let mut output = Output::speaking(&mut writer, *version.as_ref().unwrap_or(&MAPPINGS));
    let answered = version.and_then(|version| match version {
        WORKSPACE | REVIEW => workspace::answer(version, links, &mut input, &mut output),
        _ => answer(&mut input, &mut output).map(drop),
    });
    answered.inspect_err(|error| {
        if !output.is_broken() {
            // If this fails too, the host sees the stream end.
            let _ = output.fail(error);
        }
    })
}

fn answer(input: &mut Input, output: &mut Output) -> Result<Totals> {
    let mut job = Job::read(input)?;
    match job.direction {
        Direction::Pull => {
            job.find_repositories(|mapping| &mapping.source);
            send(&job, input, output, &mut |_| {})
        }
        Direction::Push => {
            let (places, _turn) = places(&job, &|| false)?;
            receive(&job, &places, input, output, &mut |_| {})
        }
    }
}
