//! Noticing what the user has changed in their folder since a sandbox got its copy.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use host_sandbox::words::{described, overwriting, some_of, sync_notes};
use host_sandbox::{Plan, Sandbox, Workspace};

/// The size, mode and time of modification of each file that a sync would send.
type Stamps = BTreeMap<PathBuf, (u64, u32, i64, i64)>;

/// A sync's plan can't tell a file that both sides changed from one that only the sandbox did, and
/// it costs a round trip. So this remembers how the folder looked.
#[derive(Clone, Default)]
pub struct LocalEdits {
    /// None for a sandbox that was synced before this server began.
    last_look: Option<Arc<Stamps>>,
    /// The user's changes that the sandbox lacks.
    lacking: BTreeSet<PathBuf>,
}

impl LocalEdits {
    /// For a sandbox that is about to be sent the folder.
    pub async fn none_in(folder: &Path) -> Self {
        Self { last_look: look(folder).await.ok(), lacking: BTreeSet::new() }
    }

    /// A line about changes that are new since the last call. It syncs nothing: a write that is based
    /// on the old file would then undo the user's change, and a pull would see no clash.
    pub async fn mention(&mut self, sandbox: &Sandbox, folder: &Path) -> Option<String> {
        let now = look(folder).await.ok().filter(|now| self.last_look.as_ref() != Some(now))?;
        let plan = self.compare(sandbox, folder, now).await.ok()?;
        let way_on =
            if plan.unpulled.is_empty() { "`sync` sends them" } else { "`pull`, and then `sync`" };
        (!self.lacking.is_empty()).then(|| self.lack(way_on))
    }

    /// Sends the changes unless that could undo work, and gives a line about either.
    pub async fn catch_up(
        &mut self,
        sandbox: &Sandbox,
        folder: &Path,
        is_busy: bool,
    ) -> Option<String> {
        self.try_catch_up(sandbox, folder, is_busy).await.unwrap_or_else(|error| {
            let cause = described(&error).message;
            Some(format!("the sandbox may lack changes in the user's folder: {cause}"))
        })
    }

    async fn try_catch_up(
        &mut self,
        sandbox: &Sandbox,
        folder: &Path,
        is_busy: bool,
    ) -> Result<Option<String>> {
        let now = look(folder).await?;
        if self.last_look.as_ref() == Some(&now) && self.lacking.is_empty() {
            return Ok(None);
        }
        let plan = self.compare(sandbox, folder, now).await?;
        if self.lacking.is_empty() {
            return Ok(None);
        }
        if !plan.unpulled.is_empty() {
            let work = some_of(&plan.unpulled);
            return Ok(Some(self.lack(&format!("`pull` your work in {work}, and then `sync`"))));
        }
        if is_busy {
            return Ok(Some(self.lack("a command is running, so only `sync` sends them")));
        }
        if sandbox.workspace()?.folder().await?.as_deref() != Some(folder) {
            return Ok(Some(self.lack("`sync` sends them")));
        }
        // Someone else who uses the lease may have written since the plan was made.
        let (warn, warnings) = mpsc::channel();
        let plan = sandbox.sync(folder, move |work| _ = warn.send(overwriting(work))).await?;
        self.lacking.clear();
        let sent = some_of(&Vec::from_iter(changed_by(&plan).cloned()));
        let warnings = warnings.try_iter().map(|(warning, saved)| format!("; {warning}; {saved}"));
        let notes = sync_notes(&plan).into_iter().map(|note| format!("; {note}"));
        let more = String::from_iter(warnings.chain(notes));
        Ok(Some(format!("the user's changes were synced first: {sent}{more}")))
    }

    async fn compare(
        &mut self,
        sandbox: &Sandbox,
        folder: &Path,
        now: Arc<Stamps>,
    ) -> Result<Plan> {
        let plan = sandbox.workspace()?.plan(folder).await?;
        let unpulled = BTreeSet::from_iter(&plan.unpulled);
        let is_users = |path: &&PathBuf| {
            !unpulled.contains(path)
                || self.lacking.contains(*path)
                || self.last_look.as_ref().is_some_and(|last| last.get(*path) != now.get(*path))
        };
        self.lacking = changed_by(&plan).filter(is_users).cloned().collect();
        self.last_look = Some(now);
        Ok(plan)
    }

    fn lack(&self, way_on: &str) -> String {
        let paths = some_of(&Vec::from_iter(self.lacking.iter().cloned()));
        format!("the sandbox lacks the user's changes to {paths}; {way_on}")
    }
}

fn changed_by(plan: &Plan) -> impl Iterator<Item = &PathBuf> {
    plan.added.iter().chain(&plan.updated).chain(&plan.deleted)
}

async fn look(folder: &Path) -> Result<Arc<Stamps>> {
    let folder = folder.to_owned();
    let looking = move || -> Result<Arc<Stamps>> {
        let stamp = |path: PathBuf| {
            let file = folder.join(&path).symlink_metadata().ok()?;
            Some((path, (file.len(), file.mode(), file.mtime(), file.mtime_nsec())))
        };
        let listed = Workspace::plan_for_empty(&folder)?.added;
        Ok(Arc::new(listed.into_iter().filter_map(stamp).collect()))
    };
    tokio::task::spawn_blocking(looking).await?
}
