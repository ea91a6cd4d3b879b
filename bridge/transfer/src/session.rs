//! The host's end of a push and of a pull, and how each tells the sandbox of a failure.

use std::io::{Read, Write};

use crate::content::Partials;
use crate::error::{Error, Origin, Result};
use crate::filter::Filter;
use crate::format::Format;
use crate::job::{Direction, Job};
use crate::mapping::{Limits, Mapping, Progress, Totals};
use crate::place::Place;
use crate::receive::{places, receive};
use crate::send::send;
use crate::stream::{Input, Output, version};

/// Sends the mappings' sources, which are on the host, to the sandbox, in order.
///
/// When it returns, with anything but a stream failure, the sandbox has finished or cleaned up.
/// After a failure, [`Format::after`] says whether to try again with new streams.
pub fn push(
    mappings: &[Mapping],
    format: Format,
    mut from_sandbox: impl Read,
    mut to_sandbox: impl Write,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let mut job = Job::new(Direction::Push, mappings, Limits::PUSH);
    if let Ok(job) = &mut job {
        job.find_repositories(|mapping| &mapping.source);
    }
    let job = job.as_mut().map_err(|error| error.clone());
    push_job(job, format, &mut from_sandbox, &mut to_sandbox, progress)
}

/// If there is no job, the sandbox is told that it is called off.
pub(crate) fn push_job(
    job: Result<&mut Job>,
    format: Format,
    from_sandbox: &mut dyn Read,
    to_sandbox: &mut dyn Write,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let mut input = Input::new(from_sandbox, "sandbox").expecting(version::MAPPINGS);
    let mut output = Output::speaking(to_sandbox, version::MAPPINGS);
    let attempt = || -> Result<Totals> {
        let job = job?;
        job.format = format;
        job.write(&mut output)?;
        let outcome = send(job, &mut input, &mut output, progress)?;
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
    format: Format,
    limits: Limits,
    mut from_sandbox: impl Read,
    mut to_sandbox: impl Write,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let mut job = Job::new(Direction::Pull, mappings, limits);
    let job = job.as_mut().map_err(|error| error.clone());
    pull_job(job, format, &mut from_sandbox, &mut to_sandbox, progress, &|| false)
}

/// If there is no job, the sandbox is told that it is called off.
pub(crate) fn pull_job(
    job: Result<&mut Job>,
    format: Format,
    from_sandbox: &mut dyn Read,
    to_sandbox: &mut dyn Write,
    progress: &mut dyn FnMut(Progress),
    is_stopped: &dyn Fn() -> bool,
) -> Result<Totals> {
    let mut input = Input::new(from_sandbox, "sandbox").expecting(version::MAPPINGS);
    let mut output = Output::speaking(to_sandbox, version::MAPPINGS);
    let prepare = || -> Result<_> {
        let job = job?;
        job.format = format;
        job.tasks.iter().try_for_each(|task| Filter::new(task).map(drop))?;
        let (places, turn) = places(job, is_stopped)?;
        let is_vacant = |place: &Place| place.is_vacant() && Partials::at(&place.path).is_empty();
        job.from_scratch = places.iter().all(is_vacant);
        Ok((job, places, turn))
    };
    let (job, places, _turn) = prepare().inspect_err(|_| {
        call_off(&mut output);
    })?;
    let outcome = job.write(&mut output).and_then(|()| output.end_turn()).and_then(|()| {
        // The host's own rules say what a pull may not delete.
        job.find_repositories(|mapping| &mapping.target);
        receive(job, &places, &mut input, &mut output, progress)
    });
    match outcome {
        Ok(outcome) => Ok(outcome.totals),
        Err(error) if output.is_broken() => Err(input.last_words().unwrap_or(error)),
        Err(error) => Err(error),
    }
}

/// Whether the sandbox could be told to stop. It is not told why, since that names the host's paths.
fn call_off(output: &mut Output) -> bool {
    output.fail(&Error::new("the transfer was called off", "see the host's error")).is_ok()
}
