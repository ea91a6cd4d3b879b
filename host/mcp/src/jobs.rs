//! The commands that tools have started, each followed to its end whether or not a call waits for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use bridge_runner::lock;
use futures_util::future::join_all;
use host_sandbox::words::refusal;
use host_sandbox::{Command, Console, Control, Event, Peer, Status};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::colours::Uncoloured;
use crate::output::Output;
use crate::sandboxes::Served;

const MOST_RUNNING: usize = 64;
/// How many commands that have ended can still be read.
const KEPT_ENDED: usize = 32;
/// How long the server's end waits for commands to stop. One that has been told to needs no more of us.
const LAST_STOP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It is expected to end, and a wait for it lasts until it has.
    Foreground,
    Background,
}

#[derive(Default)]
pub struct Progress {
    pub output: Output,
    pub has_started: bool,
    pub ending: Option<host_sandbox::Result<Status>>,
}

pub struct Job {
    pub id: String,
    pub kind: Kind,
    /// None for a text that is only kept to be read.
    lease: Option<String>,
    pub progress: watch::Receiver<Progress>,
    /// How far its output has been shown.
    pub shown: AtomicUsize,
    controls: mpsc::UnboundedSender<Control>,
}

impl Job {
    pub fn cancel(&self) {
        _ = self.controls.send(Control::Cancel);
    }

    pub async fn until(&self, holds: impl FnMut(&Progress) -> bool) {
        _ = self.progress.clone().wait_for(holds).await;
    }

    /// What it has written since this was last asked, and then how it stands.
    pub fn news(&self) -> Result<String> {
        let progress = self.progress.borrow();
        let from = self.shown.swap(progress.output.total(), Ordering::Relaxed);
        let text = progress.output.summary(from, &self.id);
        let standing = match &progress.ending {
            None if self.kind == Kind::Foreground => format!(
                "still running; `output` with id \"{}\" and waitSeconds waits for the rest, and `stop` ends it",
                self.id
            ),
            None | Some(Ok(Status::Detached)) => format!("{} is running", self.id),
            Some(Ok(Status::Exited(code))) => format!("exit code {code}"),
            Some(Ok(Status::Signalled(signal))) => format!("ended by {signal}"),
            Some(Ok(Status::TimedOut)) => {
                "timed out; give a longer timeoutSeconds, or use the tool `start`".into()
            }
            Some(Err(error)) if text.is_empty() => return Err(error.clone().into()),
            Some(Err(error)) => return Err(anyhow::Error::from(error.clone()).context(text)),
        };
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        Ok(format!("{text}{gap}[{standing}]"))
    }

    pub fn has_failed(&self) -> bool {
        !matches!(self.progress.borrow().ending, None | Some(Ok(Status::Exited(0))))
    }

    fn has_ended(&self) -> bool {
        self.progress.borrow().ending.is_some()
    }
}

#[derive(Default)]
pub struct Jobs(Mutex<BTreeMap<u64, Arc<Job>>>);

impl Jobs {
    pub fn start(
        &self,
        sandbox: Arc<Served>,
        mut command: Command,
        stdin: String,
        kind: Kind,
    ) -> Result<Arc<Job>> {
        command.env.splice(..0, sandbox.variables.iter().cloned());
        let (console, Peer { mut events, controls }) = Console::with_input(stdin);
        let (tell, progress) = watch::channel(Progress::default());
        let job = self.add(kind, Some(sandbox.id().into()), progress, controls)?;
        tokio::spawn(async move {
            let follow = async {
                let mut uncoloured = Uncoloured::default();
                while let Some(event) = events.recv().await {
                    tell.send_modify(|progress| {
                        progress.has_started = true;
                        if let Event::Output(_, bytes) = &event {
                            progress.output.push(&uncoloured.next(bytes));
                        }
                    });
                }
            };
            let (ending, ()) = tokio::join!(
                sandbox.environment().execute(sandbox.lease(), &command, console),
                follow
            );
            tell.send_modify(|progress| progress.ending = Some(ending));
        });
        Ok(job)
    }

    /// Shows a long text as a command's output is shown, so that `output` reads the rest.
    pub fn shorten(&self, text: &[u8]) -> Result<String> {
        let mut progress = Progress { ending: Some(Ok(Status::Exited(0))), ..Progress::default() };
        progress.output.push(text);
        let job = self.add(
            Kind::Foreground,
            None,
            watch::channel(progress).1,
            mpsc::unbounded_channel().0,
        )?;
        Ok(job.progress.borrow().output.summary(0, &job.id))
    }

    fn add(
        &self,
        kind: Kind,
        lease: Option<String>,
        progress: watch::Receiver<Progress>,
        controls: mpsc::UnboundedSender<Control>,
    ) -> Result<Arc<Job>> {
        let mut jobs = lock(&self.0);
        let ended: Vec<_> =
            jobs.iter().filter(|(_, job)| job.has_ended()).map(|(n, _)| *n).collect();
        if jobs.len() - ended.len() >= MOST_RUNNING {
            let problem = format!("{MOST_RUNNING} commands are running, which is the limit");
            return Err(refusal(problem, "end some with the tool `stop`"));
        }
        let number = jobs.last_key_value().map_or(1, |(number, _)| number + 1);
        ended.iter().rev().skip(KEPT_ENDED).for_each(|old| _ = jobs.remove(old));
        let job = Arc::new(Job {
            id: format!("c{number}"),
            kind,
            lease,
            progress,
            shown: AtomicUsize::new(0),
            controls,
        });
        jobs.insert(number, job.clone());
        Ok(job)
    }

    pub fn running_in(&self, lease: &str) -> Vec<Arc<Job>> {
        let is_wanted = |job: &&Arc<Job>| job.lease.as_deref() == Some(lease) && !job.has_ended();
        lock(&self.0).values().filter(is_wanted).cloned().collect()
    }

    pub async fn stop_all_in(&self, lease: &str) {
        let running = self.running_in(lease);
        running.iter().for_each(|job| job.cancel());
        let ends = running.iter().map(|job| job.until(|progress| progress.ending.is_some()));
        _ = timeout(LAST_STOP, join_all(ends)).await;
    }

    pub fn find(&self, id: &str) -> Result<Arc<Job>> {
        lock(&self.0).values().find(|job| job.id == id).cloned().ok_or_else(|| {
            let hint = format!(
                "use an id from `start` or `run`; the latest {KEPT_ENDED} that have ended are kept"
            );
            refusal(format!("this server has no command {id:.80}"), hint)
        })
    }
}
