//! Readying the sandbox's files to be copied: a mark while commands go on, a seal before a sleep.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::frame::Stream;
use bridge_wire::runner::{Mark, Seal, Stop, Stops};

use super::runner::Runner;
use crate::command::Command;
use crate::journal::LONGEST_MARK;
use crate::lock::lock;

/// The time between TERM and KILL before a sleep, in which a database can close its files. A bridge
/// waits 35 s for a seal.
const SLEEP_GRACE: Duration = Duration::from_secs(10);

pub fn mark(runner: &Runner, Mark { mark }: Mark) -> Result<(), ErrorBody> {
    check_mark(&mark)?;
    runner.with_journal(|journal, ids| journal.mark(mark, ids))
}

/// Ends every process, so that none writes while the files are saved.
///
/// No command starts between the look at what is running and the shutting of the gate, since the
/// server's tasks share one thread, and this does not wait there.
pub async fn seal(runner: &Runner, seal: Seal) -> Result<(), ErrorBody> {
    let Seal { number, generation, mark, stops, notice } = seal;
    check_mark(&mark)?;
    let Some(attempt) = lock(&runner.gate).begin(number)? else { return Ok(()) };
    let busy: Vec<_> = runner.table().busy(Instant::now()).cloned().collect();
    if let Some(command) = busy.iter().find(|command| stops < needed_to_stop(runner, command)) {
        let message = format!("the sandbox is busy with command {}", command.id);
        return Err(ErrorBody::new(ErrorCode::LeaseBusy, message));
    }
    busy.iter().for_each(|command| cut_short(command, number, notice.as_deref()));
    runner.stop(Stop::default(), SLEEP_GRACE).await?;
    lock(&runner.gate).complete(attempt, || {
        runner.with_journal(|journal, ids| {
            journal.claim(generation, ids);
            journal.mark(mark, ids)
        })
    })?;
    tracing::info!(number, "the sandbox is sealed");
    Ok(())
}

/// The least that a seal must be allowed for this command not to hold it up. One that has finished
/// counts while its client is still collecting the result, unless it was cut short anyway.
fn needed_to_stop(runner: &Runner, command: &Arc<Command>) -> Stops {
    let is_script = runner.script.get().is_some_and(|script| Arc::ptr_eq(script, command));
    let output = &command.streams().output;
    if command.is_service || output.exit().is_some_and(|exit| exit.signal.is_some()) {
        Stops::Nothing
    } else if command.is_connection || output.is_detached() && !is_script {
        Stops::Background
    } else {
        Stops::Everything
    }
}

/// Tells the client of a command that is still running why it is about to end.
fn cut_short(command: &Command, seal: u64, notice: Option<&str>) {
    let streams = &mut *command.streams();
    let output = &mut streams.output;
    if output.exit().is_none() && command.inbox.is_new(&format!("seal {seal}")) {
        streams.is_cut_short = true;
        if let Some(notice) = notice {
            output.append(Stream::Stderr, format!("{}\n", notice.trim_end()).into());
        }
    }
}

fn check_mark(mark: &str) -> Result<(), ErrorBody> {
    let problem = || ErrorBody::invalid(format!("a mark may have {LONGEST_MARK} bytes"));
    (mark.len() <= LONGEST_MARK).then_some(()).ok_or_else(problem)
}
