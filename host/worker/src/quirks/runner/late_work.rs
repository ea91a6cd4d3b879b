//! What an agent has started goes on in a warm sandbox, and may write after the copy back. No later
//! copy back takes that, and a follow-up may empty the workspace.

use std::path::Path;

use host_sandbox::{Command, Console, Mapping, Result};

use crate::quirks::run::Run;

impl Run {
    /// For before the host takes these files.
    pub async fn note_copy_back(&self, mappings: &[Mapping]) -> Result<()> {
        let workspace = self.lease.remote_cwd().unwrap_or_default();
        let is_copy_back = mappings.iter().any(|it| it.source == Path::new(&workspace));
        if is_copy_back && self.terms().await?.is_on_runner {
            self.output_of(script("note")).await;
        }
        Ok(())
    }

    /// For when the workspace is the next run's.
    pub(in crate::quirks) async fn forget_copy_back(&self) -> Result<()> {
        if self.terms().await?.is_on_runner {
            self.output_of(script("forget")).await;
        }
        Ok(())
    }

    /// Makes any such work this run's own unfetched work, which its release then keeps. It says
    /// whether there was any.
    pub async fn claim_late_work(&self) -> Result<bool> {
        let is_on_runner = self.terms().await.is_ok_and(|terms| terms.is_on_runner);
        if !is_on_runner || self.notes().is_followed {
            return Ok(false);
        }
        if self.output_of(script("find")).await.is_none() {
            return Ok(false);
        }
        let (console, _peer) = Console::with_input(String::new());
        self.environment.launch(&self.lease, &script("forget"), console).await?;
        self.unsettle();
        Ok(true)
    }
}

fn script(step: &str) -> Command {
    let argv = ["sh", "-ec", include_str!("late_work.sh"), "sh", step];
    Command { control_traffic: true, ..Command::new(argv) }
}

#[cfg(test)]
mod tests {
    fn is_late_work(work: &str) -> bool {
        let home = tempfile::tempdir().unwrap();
        let script = format!(
            r#"git config --global user.name a; git config --global user.email a@b.invalid
            git init workspace; cd workspace; echo '*.log' >.gitignore; git add -A; git commit -m Begin
            sh -ec "$1" sh note; find . -exec touch -d '2 days ago' {{}} +; touch -d yesterday ~/.evermore-taken
            {work}
            sh -ec "$1" sh find || exit 9"#
        );
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", &script, "sh", include_str!("late_work.sh")]).current_dir(&home);
        shell.env("HOME", home.path()).env("GIT_CONFIG_GLOBAL", home.path().join("config"));
        let code = shell.output().unwrap().status.code();
        assert!(matches!(code, Some(0 | 9)), "{work}");
        code == Some(0)
    }

    #[test]
    fn files_and_commits_are_late_work_and_what_git_ignores_is_not() {
        let commit = "git commit --allow-empty -m Late";
        for work in ["touch new a.log", "echo >>.gitignore", "rm -rf .git; touch new", commit] {
            assert!(is_late_work(work), "{work}");
        }
        let installed = "mkdir node_modules; touch node_modules/a";
        for work in ["git status", "touch a.log", installed, r#"touch new; sh -ec "$1" sh forget"#]
        {
            assert!(!is_late_work(work), "{work}");
        }
    }
}
