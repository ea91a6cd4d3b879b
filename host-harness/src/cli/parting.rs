//! What becomes of a sandbox that a subcommand made, and telling the person.

use host_harness::Sandbox;

use super::interrupts::Interrupts;
use super::{print, progress};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    /// Nothing has run in it.
    Discard,
    Close,
    Sleep,
    Leave,
}

/// A signal gives up saving for a sleep, and another gives that up. The command's own status matters
/// more than a failure here, which is only reported.
pub async fn part(sandbox: &Sandbox, afterwards: Afterwards, interrupts: &mut Interrupts) {
    let mut closed = match afterwards {
        Afterwards::Leave => return,
        Afterwards::Discard => {
            interrupts.unless(progress::during("destroying the sandbox", sandbox.discard())).await
        }
        Afterwards::Close => {
            interrupts.unless(progress::during("closing the sandbox", sandbox.close())).await
        }
        Afterwards::Sleep => None,
    };
    if closed.is_none() && afterwards != Afterwards::Discard {
        let sleeping = progress::during("saving the sandbox's files", sandbox.leave_asleep());
        closed = interrupts.unless(sleeping).await;
    }
    let id = sandbox.id();
    let cause = match closed {
        Some(Ok(closed)) => return print::kept_work(closed.note(id)),
        Some(Err(error)) => error.message,
        None => "interrupted".into(),
    };
    print::warning(format!("the sandbox may still exist ({cause})"));
    print::kept_work(Some(format!(
        "it will sleep by itself, with its files; `host-harness lease destroy {id}` ends it now"
    )));
}
