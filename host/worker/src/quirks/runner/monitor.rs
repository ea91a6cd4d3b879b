//! The host asks each second whether its daemon lives, and takes any other answer than yes for its end.

use std::time::Duration;

use host_sandbox::{Error, ErrorKind, Result, Status};
use tokio::time::{Instant, sleep};

use crate::quirks::commands::Afterwards;
use crate::quirks::run::Run;

/// How long a daemon that can't be asked about is said to live. It is longer than any host waits for
/// its own connection to the daemon, whose loss then ends the run.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(15 * 60);
/// After this long with no call, the host has taken its checkpoint of a daemon that has ended.
const QUIET: Duration = Duration::from_secs(5);

/// Unless a daemon's log has this, the host tries for two minutes to start it again.
const NO_RESTART: &str = "transport_reconnect_grace_exceeded";

impl Run {
    pub(in crate::quirks) async fn after_monitor(&self, result: &Result<Status>) -> Afterwards {
        let is_doubtful = match result {
            Ok(status) => *status == Status::TimedOut,
            Err(error) => is_passing(error),
        };
        if is_doubtful {
            let since = *self.notes().watch.doubtful_since.get_or_insert_with(Instant::now);
            if since.elapsed() < BENEFIT_OF_DOUBT {
                return Afterwards::Answer(String::new());
            }
        }
        self.notes().watch.doubtful_since = None;
        if result == &Ok(Status::Exited(0)) {
            return Afterwards::Report;
        }
        if self.concluded_at().is_some() {
            return Afterwards::LetGo;
        }
        let known = self.environment.why_stopped(&self.lease).await;
        self.notes().watch.last_words = match result {
            Ok(_) => known.map(|reason| reason.to_string()),
            Err(error) => Some(format!("{} ({NO_RESTART})", known.as_ref().unwrap_or(error))),
        };
        Afterwards::Report
    }

    /// For a warm run whose daemon has ended, which is all that this host shows of letting go. It
    /// waits for the checkpoint, and says whether the sandbox is then due to sleep.
    pub async fn is_due_to_sleep(&self) -> bool {
        while let Some(rest) = QUIET.checked_sub(self.quiet_for()) {
            sleep(rest).await;
        }
        let stays_awake_ms = self.terms().await.ok().and_then(|terms| terms.stays_awake_ms);
        let awake = stays_awake_ms.zip(self.concluded_at());
        let is_time = awake.is_some_and(|(ms, at)| at.elapsed() >= Duration::from_millis(ms));
        is_time && !self.notes().is_followed
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unreachable | ErrorKind::OutcomeUnknown)
        || error.code.starts_with("too_many_")
}
