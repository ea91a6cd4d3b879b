//! A follow-up keeps the workspace, with what the last run installed there, if the project's files
//! are as the last copy back left them. The host then sends nothing.
//!
//! It takes that copy back to have made both sides alike. That is not so where the operator worked
//! during the run, or has committed since, and the agent would go on from old files.

use host_sandbox::git::Repository;
use host_sandbox::{Command, Result};

use crate::quirks::commands::Handling;
use crate::quirks::delivery::Settled;
use crate::quirks::run::Run;

/// Prints the commit of a clone that the host has sent, and makes that the one that the run begins with.
const BEGIN_HERE: &str =
    "if [ -f .git/evermore-base ]; then git rev-parse HEAD | tee .git/evermore-base; fi";

impl Run {
    /// Has the host send the project anew for the next run.
    pub fn unsettle(&self) {
        self.notes().settled = None;
    }

    /// For the command that reads the host's stamp. With no stamp, the host sends the project anew.
    pub(in crate::quirks) async fn before_adoption(&self) -> Result<Handling> {
        let no_stamp = Handling::Answer(String::new());
        let Some(Settled(folder)) = self.notes().settled.take() else { return Ok(no_stamp) };
        let Some(head) = self.output_of(Command::shell(BEGIN_HERE)).await else {
            return Ok(no_stamp);
        };
        if !head.is_empty() {
            let own = async { Repository::around(&folder).await?.head().await };
            if !own.await.is_ok_and(|own| own == head.trim()) {
                return Ok(no_stamp);
            }
            self.notes().cloned = Some(folder);
        }
        self.note_what_was_sent().await?;
        Ok(Handling::Execute)
    }
}
