//! A lease's steps, and what can be read from them without any sandbox.

use bridge_transfer::history::{Past, Point, Recorded};
use bridge_transfer::{Pulled, Selection};
use host_runtime::{Environment, Error, LeaseView, Result, Step, StepCause, Timeline};

use super::reader::Reader;
use crate::git::{Patch, temporary_folder};
use crate::words::now_ms;
use crate::work::not_written;
use crate::workspace::{STAND_IN, Workspace};

/// A step that no command ended may have been made in the middle of a sync that began this long before.
const LONGEST_SYNC_MS: u64 = 10 * 60_000;

/// The steps under a lease's id, as they were when this was made. The lease may have ended.
pub struct History {
    /// Oldest first.
    pub steps: Vec<Step>,
    /// Why the last step may not be the workspace as it is now.
    pub trouble: Option<String>,
    pub(super) environment: Environment,
    pub(super) view: LeaseView,
    /// How far this machine's clock is ahead of the bridge's.
    ahead_ms: i64,
}

impl History {
    /// `id` may be the start of one. If the workspace has changed since the last step, one more is
    /// made first. No sleeper is woken.
    pub async fn of(environment: &Environment, id: &str) -> Result<Self> {
        Self::of_view(environment, environment.show(id).await?).await
    }

    pub async fn of_view(environment: &Environment, view: LeaseView) -> Result<Self> {
        let Timeline { steps, trouble, now } = environment.list_steps(&view.lease.id).await?;
        let ahead_ms = now_ms() as i64 - now as i64;
        Ok(Self { steps, trouble, environment: environment.clone(), view, ahead_ms })
    }

    /// The latest lease of its id.
    pub fn view(&self) -> &LeaseView {
        &self.view
    }

    pub fn step(&self, id: u64) -> Result<&Step> {
        let lease = &self.view.lease.id;
        self.steps.iter().find(|step| step.id == id).ok_or_else(|| match self.steps.last() {
            None => self.has_none(),
            Some(last) => {
                let has = if (1..last.id).contains(&id) { "no longer has" } else { "has no" };
                Error::refusal(
                    format!("the history of {lease} {has} step {id}"),
                    "`history` lists the steps that it has",
                )
            }
        })
    }

    /// The error for a history with no step.
    pub fn has_none(&self) -> Error {
        let (why, hint) = match &self.trouble {
            _ if self.view.end_reason.is_some() => (
                "it has ended",
                "a history outlasts only a lease that its owner did not end".into(),
            ),
            _ if !self.view.history.is_on => {
                ("it keeps no history", "acquire a lease without `\"history\": false`".into())
            }
            Some(cause) => ("its workspace is not covered", cause.clone()),
            None => ("its workspace is empty", "a step is made when a command changes that".into()),
        };
        Error::refusal(format!("lease {} has no steps: {why}", self.view.lease.id), hint)
    }

    /// The step that `step` changed; none if that is an empty workspace.
    pub(super) fn before(&self, step: &Step) -> Result<Option<&Step>> {
        if step.is_first { Ok(None) } else { self.step(step.id - 1).map(Some) }
    }

    /// The last step of the lease that has the id now.
    pub(super) fn present(&self) -> Option<&Step> {
        self.steps.last().filter(|step| step.lease.generation() == self.view.lease.generation())
    }

    /// What one step changed among the paths that are selected. No patch shows a `.git`, nor a folder
    /// that the history leaves out: its forecast names those.
    pub async fn diff(&self, id: u64, selection: &Selection) -> Result<Patch> {
        let step = self.step(id)?;
        let points = [self.before(step)?.map(point), Some(point(step))];
        let copies = temporary_folder()?;
        let folder = copies.path().to_owned();
        let selection = selection.clone();
        let left_out = self.read(move |logs| {
            let [before, after] = points.map(|point| recorded(logs, point));
            let ([old, new], left_out) =
                Recorded::sides(&before?, &after?, |path| selection.has(path));
            old.lay_out(logs, &folder.join("old"))?;
            new.lay_out(logs, &folder.join("new")).map(|()| left_out)
        });
        let mut forecast = Pulled::default();
        forecast.ignored_left_out = left_out.await?;
        let synced = match Workspace::of(&self.environment, &step.lease) {
            Ok(workspace) => workspace.folder().await?,
            Err(_) => None,
        };
        Patch::owning(copies, synced, forecast).await
    }

    /// The workspace as it was at a step, to be pulled or compared as a sandbox's is.
    pub async fn workspace(&self, id: u64) -> Result<Workspace> {
        let step = self.step(id)?;
        let workspace = Workspace::of(&self.environment, &step.lease)?;
        let scratch = workspace.scratch().map_err(not_written)?;
        let files = scratch.path().join(STAND_IN);
        let point = point(step);
        let past = self.past(Some(step));
        let reader = self.reader();
        let logs = reader.clone();
        let laid_out = workspace
            .run(move |it| it.lay_out(&Recorded::read(&logs, point)?, &logs, &past, &files));
        reader.explain(laid_out.await)?;
        Ok(workspace.standing_in(scratch))
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::new(&self.environment, &self.view.lease.id)
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Reader) -> std::result::Result<T, bridge_transfer::Error> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader();
        let done =
            tokio::task::spawn_blocking(move || reader.explain(work(&reader).map_err(Into::into)));
        done.await.map_err(|cause| Error::other("transfer_failed", cause.to_string()))?
    }

    pub(super) fn past(&self, step: Option<&Step>) -> Past {
        let Some(step) = step else { return Past::default() };
        let own = self.steps.iter().filter(|it| it.id <= step.id && it.lease == step.lease);
        let own = Vec::from_iter(own);
        let last_of_chains = own.windows(2).filter(|pair| pair[0].chain != pair[1].chain);
        let settled_at = own.iter().map(|it| match it.cause {
            StepCause::Running | StepCause::Background => it.at.saturating_sub(LONGEST_SYNC_MS),
            _ => it.at,
        });
        Past {
            chains: last_of_chains.map(|pair| point(pair[0])).collect(),
            syncs_until: settled_at.max().unwrap_or(0).saturating_add_signed(self.ahead_ms),
        }
    }
}

pub(super) fn point(step: &Step) -> Point {
    Point { chain: step.chain, listing_end: step.listing_end, content_end: step.content_end }
}

/// None stands for an empty workspace.
pub(super) fn recorded(
    logs: &Reader,
    point: Option<Point>,
) -> std::result::Result<Recorded, bridge_transfer::Error> {
    point.map_or(Ok(Recorded::default()), |point| Recorded::read(logs, point))
}
