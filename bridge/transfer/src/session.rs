//! The three ends of a transfer, and how each tells the other side of a failure.

use std::io::{Read, Write};

use crate::error::{Error, Origin, Result};
use crate::filter::Filter;
use crate::job::{Direction, Job};
use crate::mapping::{Limits, Mapping, Progress, Totals};
use crate::place::Place;
use crate::receive::{places, receive};
use crate::send::send;
use crate::stream::{Input, Output};

/// Sends the mappings' sources, which are on the host, to the sandbox, in order.
///
/// When it returns, with anything but a stream failure, the sandbox has finished or cleaned up.
pub fn push(
    mappings: &[Mapping],
    mut from_sandbox: impl Read,
    mut to_sandbox: impl Write,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let mut input = Input::new(&mut from_sandbox, "sandbox");
    let mut output = Output::new(&mut to_sandbox);
    let mut attempt = || -> Result<Totals> {
        let mut job = Job::new(Direction::Push, mappings, Limits::PUSH)?;
        job.find_repositories(|mapping| &mapping.source);
        job.write(&mut output)?;
        let outcome = send(&job, &mut input, &mut output, progress)?;
        if outcome.had_entries {
            input.flag()?;
        }
        Ok(outcome.totals)
    };
    attempt().map_err(|error| {
        // A sandbox that fails says why and leaves, and the host first notices by a failed write.
        if output.is_broken() {
            return input.last_words().unwrap_or(error);
        }
        // Its answer comes once it has deleted its drafts.
        if error.origin() == Origin::Here && call_off(&mut output) {
            input.last_words();
        }
        error
    })
}

/// Fetches the mappings' sources, which are in the sandbox, in order. Nothing that the sandbox
/// sends is trusted.
///
/// After a failure the sandbox may still be writing: close the streams or end its command.
pub fn pull(
    mappings: &[Mapping],
    limits: Limits,
    mut from_sandbox: impl Read,
    mut to_sandbox: impl Write,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let mut input = Input::new(&mut from_sandbox, "sandbox");
    let mut output = Output::new(&mut to_sandbox);
    let prepare = || -> Result<_> {
        let mut job = Job::new(Direction::Pull, mappings, limits)?;
        job.tasks.iter().try_for_each(|task| Filter::new(task).map(drop))?;
        let places = places(&job)?;
        job.from_scratch = places.iter().all(Place::is_vacant);
        Ok((job, places))
    };
    let (mut job, places) = prepare().inspect_err(|_| {
        call_off(&mut output);
    })?;
    let outcome = job.write(&mut output).and_then(|()| output.end_turn()).and_then(|()| {
        // The host's own rules say what a pull may not delete.
        job.find_repositories(|mapping| &mapping.target);
        receive(&job, &places, &mut input, &mut output, progress)
    });
    match outcome {
        Ok(outcome) => Ok(outcome.totals),
        Err(error) if output.is_broken() => Err(input.last_words().unwrap_or(error)),
        Err(error) => Err(error),
    }
}

/// The sandbox's end of a [`push`] or a [`pull`]. Relative paths start at the current folder.
///
/// It returns when the job is done, without waiting for the end of its input. After a failure the
/// host may still be writing, so the caller must close `reader`, as exiting does.
pub fn serve(mut reader: impl Read, mut writer: impl Write) -> Result<()> {
    let mut input = Input::new(&mut reader, "host");
    let mut output = Output::new(&mut writer);
    answer(&mut input, &mut output).inspect_err(|error| {
        if !output.is_broken() {
            // If this fails too, the host sees the stream end.
            let _ = output.fail(error);
        }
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
            if receive(&job, &places(&job)?, input, output, &mut |_| {})?.had_entries {
                output.flag(true)?;
                output.end_turn()?;
            }
        }
    }
    Ok(())
}

/// Whether the sandbox could be told to stop. It is not told why, since that names the host's paths.
fn call_off(output: &mut Output) -> bool {
    output.fail(&Error::new("the transfer was called off", "see the host's error")).is_ok()
}
