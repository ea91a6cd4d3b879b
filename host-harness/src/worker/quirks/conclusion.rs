//! The end of a run, of which the host says nothing while it keeps a sandbox warm: whether it got
//! all of the work, and whether the issue still needs the sandbox.

use std::path::Path;
use std::sync::Arc;

use host_harness::git::Repository;
use host_harness::{Command, Mapping, Observer, Severity, Status};

use super::run::Run;

const CHECK_MS: u64 = 20_000;
const ISSUE_MS: u64 = 5_000;
const READ_ISSUE: &str = r#"
const { API_URL, API_KEY, ISSUE } = process.env;
fetch(`${API_URL}/api/issues/${ISSUE}`, { headers: { authorization: `Bearer ${API_KEY}` } })
  .then((response) => response.json())
  .then((issue) => process.exit(["done", "cancelled"].includes(issue.status) ? 0 : 1));"#;

impl Run {
    pub fn note_pull(&self, mappings: &[Mapping]) {
        let workspace = self.lease.remote_cwd().unwrap_or_default();
        if mappings.iter().any(|mapping| mapping.source == Path::new(&workspace)) {
            self.notes().was_copied_back = true;
        }
    }

    /// Asks as the agent would, in the moment between its end and that of its way to the host's API.
    pub(super) async fn read_issue(&self) {
        let api = self.notes().api.take();
        let Some((api, issue)) = api.zip(self.environment.scope().issue_id.clone()) else { return };
        if !self.terms().await.is_ok_and(|terms| terms.is_kept) {
            return;
        }
        let env = [("API_URL", api.url), ("API_KEY", api.key), ("ISSUE", issue)];
        let command = Command {
            env: env.map(|(name, value)| (name.into(), value)).into(),
            timeout_ms: Some(ISSUE_MS),
            ..Command::new(["node", "-e", READ_ISSUE])
        };
        let is_closed = self.output_of(command).await.is_some();
        self.notes().issue_is_closed = is_closed;
    }

    /// Whether the run's issue is closed. The host ends the sandboxes of a closed issue, except that
    /// of a run which was still going on.
    pub fn has_closed_issue(&self) -> bool {
        self.notes().issue_is_closed
    }

    /// Does its work once, and says whether this worker has seen an agent's run to conclude.
    pub async fn conclude(&self, log: Arc<dyn Observer>) -> bool {
        let (was_launched, was_copied_back) = {
            let notes = self.notes();
            (notes.was_launched, notes.was_copied_back)
        };
        if !was_launched && !was_copied_back {
            return false;
        }
        let conclude = async || {
            self.notes().route = None;
            self.notes().keys = Default::default();
            let fetched = was_copied_back && self.has_left_nothing().await;
            let environment = self.environment.clone().observed_by(log.clone());
            if let Err(error) = environment.conclude(&self.lease, fetched).await {
                let message = format!("the run on lease {} is over, but {error}", self.lease.id);
                log.log(Severity::Warning, &message);
            }
        };
        self.conclusion().get_or_init(conclude).await;
        true
    }

    async fn has_left_nothing(&self) -> bool {
        let script = Command::new(["sh", "-ec", include_str!("leftovers.sh")]);
        let command = Command { timeout_ms: Some(CHECK_MS), ..script };
        let Some(commits) = self.output_of(command).await else { return false };
        match commits.trim().split_once(' ') {
            Some((base, head)) if base != head => !self.checkout_lacks(base, head).await,
            _ => true,
        }
    }

    /// The host drops an agent's commits if they clash with some that the project got meanwhile.
    async fn checkout_lacks(&self, base: &str, head: &str) -> bool {
        let metadata = self.lease.metadata_json();
        let Some(folder) = metadata["workspaceRealization"]["local"]["path"].as_str() else {
            return false;
        };
        let Ok(repository) = Repository::around(Path::new(folder)).await else { return false };
        // An agent with a folder of its own works on another project than this one.
        repository.has_commit(base).await && !repository.has_merged(head).await
    }

    /// None unless it succeeds.
    async fn output_of(&self, command: Command) -> Option<String> {
        let command = Command { control_traffic: true, ..command };
        let output = self.environment.output(&self.lease, &command, b"").await.ok()?;
        (output.status == Status::Exited(0)).then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}
