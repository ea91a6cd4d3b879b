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
    let mut session = Session::new(&mut from_sandbox, &mut to_sandbox);
    let job = Job::new(Direction::Push, mappings, Limits::PUSH);
    let job = job.map_err(|error| session.give_up_push(error))?;
    session.push(&mut Job { format, ..job }, progress)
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
    let mut session = Session::new(&mut from_sandbox, &mut to_sandbox);
    let job =
        Job::new(Direction::Pull, mappings, limits).inspect_err(|_| _ = session.call_off())?;
    session.pull(&mut Job { format, ..job }, progress, &|| false)
}

pub(crate) struct Session<'a> {
    input: Input<'a>,
    output: Output<'a>,
}

impl<'a> Session<'a> {
    pub fn new(from_sandbox: &'a mut dyn Read, to_sandbox: &'a mut dyn Write) -> Self {
        let input = Input::new(from_sandbox, "sandbox", version::MAPPINGS);
        Self { input, output: Output::speaking(to_sandbox, version::MAPPINGS) }
    }

    pub fn push(&mut self, job: &mut Job, progress: &mut dyn FnMut(Progress)) -> Result<Totals> {
        job.find_repositories(|mapping| &mapping.source);
        let Self { input, output } = self;
        let sent = job.write(output).and_then(|()| send(job, input, output, progress));
        sent.map_err(|error| self.give_up_push(error))
    }

    fn give_up_push(&mut self, error: Error) -> Error {
        // A sandbox that fails says why and leaves, and the host first notices by a failed write.
        if self.output.is_broken() {
            return self.input.last_words().unwrap_or(error);
        }
        // Its answer comes once it has deleted its drafts.
        if error.origin == Origin::Here && self.call_off() {
            self.input.last_words();
        }
        error
    }

    pub fn pull(
        &mut self,
        job: &mut Job,
        progress: &mut dyn FnMut(Progress),
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Totals> {
        let checked = job.tasks.iter().try_for_each(|task| Filter::new(task).map(drop));
        let placed = checked.and_then(|()| places(job, is_stopped));
        let (places, _turn) = placed.inspect_err(|_| _ = self.call_off())?;
        let is_vacant = |place: &Place| place.is_vacant() && Partials::at(&place.path).is_empty();
        job.from_scratch = places.iter().all(is_vacant);
        let Self { input, output } = self;
        let received = job.write(output).and_then(|()| output.end_turn()).and_then(|()| {
            // The host's own rules say what a pull may not delete.
            job.find_repositories(|mapping| &mapping.target);
            receive(job, &places, input, output, progress)
        });
        match received {
            Err(error) if output.is_broken() => Err(input.last_words().unwrap_or(error)),
            other => other,
        }
    }

    /// Whether the sandbox could be told to stop. It is not told why, since that names the host's paths.
    fn call_off(&mut self) -> bool {
        self.output.fail(&Error::new("the transfer was called off", "see the host's error")).is_ok()
    }
}
