//! The end of a run, of which the host says nothing while it keeps a sandbox warm: whether it got
//! all of the work, and whether the issue still needs the sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use host_sandbox::git::SetAside;
use host_sandbox::{Command, Error, Observer, Result, Severity, Status};
use tokio::time::Instant;

use super::delivery::Delivery;
use super::excluded::PASSED_OVER;
use super::forms::is_of_runner_session;
use super::run::Run;

const CHECK_MS: u64 = 20_000;
const ISSUE_MS: u64 = 10_000;
/// How many files a line of the log names.
const MOST_NAMED: usize = 10;
const READ_ISSUE: &str = r#"
const { API_URL, API_KEY, ISSUE } = process.env;
fetch(`${API_URL}/api/issues/${ISSUE}`, { headers: { authorization: `Bearer ${API_KEY}` } })
  .then((response) => response.json())
  .then((issue) => process.exit(["done", "cancelled"].includes(issue.status) ? 0 : 1));"#;

impl Run {
    /// Asks as the agent would, in the moment between its end and that of its way to the host's API.
    pub(super) async fn read_issue(&self) {
        let api = self.notes().api.clone();
        let Some((api, issue)) = api.zip(self.environment.scope.issue_id.clone()) else { return };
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
        let copy_back = self.notes().copy_back.clone();
        if !self.notes().was_launched && copy_back.is_none() {
            return false;
        }
        let conclude = async || {
            self.notes().route = None;
            self.notes().api = None;
            // No later run would know which placeholders to take out of the files again.
            let swapped = std::mem::take(&mut self.notes().keys).swapped;
            let has_placeholders = swapped.iter().any(|(path, ..)| !is_of_runner_session(path));
            let warn = |error: &Error| {
                let message = format!("the run on lease {} is over, but {error}", self.lease.id);
                log.log(Severity::Warning, &message);
            };
            let fetched = match &copy_back {
                Some(Ok(delivery)) => self.has_delivered(delivery.as_deref(), &*log).await,
                Some(Err(error)) => Err(error.clone()),
                None => Ok(false),
            };
            let fetched = fetched.inspect_err(warn).unwrap_or(false);
            let delivery = copy_back.and_then(Result::ok).flatten();
            let settled = delivery.and_then(|it| it.settled.clone());
            self.notes().settled = settled.filter(|_| fetched && !has_placeholders);
            let environment = self.environment.clone().observed_by(log.clone());
            _ = environment.conclude(&self.lease, fetched).await.inspect_err(warn);
            Instant::now()
        };
        self.conclusion().get_or_init(conclude).await;
        true
    }

    /// Whether the project now has all of the agent's work.
    async fn has_delivered(&self, delivery: Option<&Delivery>, log: &dyn Observer) -> Result<bool> {
        if let Some(delivery) = delivery {
            self.report(delivery, log).await?;
        }
        let script = ["sh", "-ec", include_str!("leftovers.sh"), "sh"];
        let script = Command::new(script.into_iter().chain(PASSED_OVER));
        let head = self.output_of(Command { timeout_ms: Some(CHECK_MS), ..script }).await;
        let head = head.filter(|_| delivery.is_none_or(|it| it.not_taken.is_empty()));
        Ok(match (head, delivery.and_then(|it| it.checkout.as_ref())) {
            // The host drops an agent's commits if they clash with some that the project got meanwhile.
            (Some(head), Some(checkout)) => checkout.has_work_of(head.trim()).await,
            (head, _) => head.is_some(),
        })
    }

    async fn report(&self, delivery: &Delivery, log: &dyn Observer) -> Result<()> {
        let lease = &self.lease.id;
        let set_aside = delivery.checkout.as_ref().and_then(|it| it.set_aside.as_ref());
        if let Some(SetAside { commit, files }) = set_aside.filter(|it| !it.files.is_empty()) {
            let message = format!(
                "the run on lease {lease} changed or deleted files that were not committed: {}. To have one as it was, run `git restore --source={commit:.12} FILE` in the project's folder",
                names(files)
            );
            log.log(Severity::Info, &message);
        }
        let mut clashing = [delivery.not_taken.clone(), delivery.finish().await?].concat();
        clashing.sort();
        if !clashing.is_empty() {
            let message = format!(
                "after the run on lease {lease}, the project keeps its own version of these files, and not the agent's: {}",
                names(&clashing)
            );
            log.log(Severity::Warning, &message);
        }
        Ok(())
    }

    /// None unless it succeeds.
    pub(super) async fn output_of(&self, command: Command) -> Option<String> {
        let command = Command { control_traffic: true, ..command };
        let output = self.environment.output(&self.lease, &command, b"").await.ok()?;
        (output.status == Status::Exited(0)).then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}

fn names(paths: &[PathBuf]) -> String {
    let names = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| format!("{path:?}")));
    names.join(", ") + if paths.len() > MOST_NAMED { " and more" } else { "" }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Whether the search for leftovers finds any after an agent has run `script`.
    fn leaves_work(script: &str) -> bool {
        let home = tempfile::tempdir().unwrap();
        let succeeds = |script: &str, folder: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-ec", script, "sh"]).args(PASSED_OVER);
            shell.current_dir(home.path().join(folder)).env("HOME", home.path());
            shell.env("GIT_CONFIG_GLOBAL", home.path().join("config"));
            shell.output().unwrap().status.success()
        };
        let begin = "git config --global user.name a; git config --global user.email a@b.invalid
            git init --initial-branch=main workspace; cd workspace
            mkdir build; echo old >build/old; echo /dist >.gitignore; git add -A; git commit -m Begin
            git rev-parse HEAD >.git/evermore-base";
        assert!(succeeds(begin, "") && succeeds(script, "workspace"), "{script}");
        !succeeds(include_str!("leftovers.sh"), "workspace")
    }

    #[test]
    fn work_that_the_copy_back_leaves_out_is_found() {
        for script in [
            "git switch -c other; git commit --allow-empty -m Other; git switch main",
            "echo idea >new; git stash --include-untracked",
            "mkdir -p src/build; echo idea >src/build/new",
            "echo idea >build/old",
            "mkdir script; echo idea >script/coverage",
            "rm -rf .git build; touch -d yesterday ~/.evermore-sent; touch out",
            "git worktree add --detach ../tree; echo idea >../tree/new",
            "git worktree add --detach ../tree; git -C ../tree commit --allow-empty -m Idea",
            "git init fork; git -C fork commit --allow-empty -m Idea",
            "rm -rf .git; git init; git commit --allow-empty -m Again",
        ] {
            assert!(leaves_work(script), "{script}");
        }
    }

    #[test]
    fn what_the_copy_back_takes_and_what_is_no_work_keep_no_sandbox() {
        for script in [
            "true",
            "echo idea | tee new >build/old; git add -A; git commit -m Work; echo more >>new",
            "git switch -c other; git commit --allow-empty -m Other",
            "git worktree add --detach ../tree",
            "git clone . copy",
            "ln -s /tmp node_modules",
            "mkdir -p dist node_modules/a/build; touch dist/made node_modules/a/build/installed",
        ] {
            assert!(!leaves_work(script), "{script}");
        }
    }
}
