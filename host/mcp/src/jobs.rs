//! The commands that tools have started, each followed to its end whether or not a call waits for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bridge_runner::lock;
use host_sandbox::words::refusal;
use host_sandbox::{Command, Console, Control, Event, Peer, Status};
use tokio::sync::{mpsc, watch};

use crate::output::Output;
use crate::sandboxes::Served;

const MOST_RUNNING: usize = 64;
/// How many commands that have ended can still be read.
const KEPT_ENDED: usize = 32;

#[derive(Default)]
pub struct Progress {
    pub output: Output,
    pub has_started: bool,
    pub ending: Option<host_sandbox::Result<Status>>,
}

pub struct Job {
    pub id: String,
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

    pub fn has_succeeded(&self) -> bool {
        matches!(self.progress.borrow().ending, Some(Ok(Status::Exited(0))))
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
    ) -> Result<Arc<Job>> {
        command.env.splice(..0, sandbox.variables.iter().cloned());
        let (console, Peer { mut events, controls }) = Console::with_input(stdin);
        let (tell, progress) = watch::channel(Progress::default());
        let job = self.add(progress, controls)?;
        tokio::spawn(async move {
            let follow = async {
                while let Some(event) = events.recv().await {
                    tell.send_modify(|progress| {
                        progress.has_started = true;
                        if let Event::Output(_, bytes) = &event {
                            progress.output.push(bytes);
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
        let job = self.add(watch::channel(progress).1, mpsc::unbounded_channel().0)?;
        Ok(job.progress.borrow().output.summary(0, &job.id))
    }

    fn add(
        &self,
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
            progress,
            shown: AtomicUsize::new(0),
            controls,
        });
        jobs.insert(number, job.clone());
        Ok(job)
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
