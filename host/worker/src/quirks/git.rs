//! Making git work under the host's launchers, and keeping the host's files out of commits.

use host_sandbox::RunTerms;

use super::forms::quoted;
use super::variables::{Variables, of_host};

const IDENTITY: [&str; 4] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

/// The host's `script`, and then what the launchers in `folder` need.
pub fn with_identity(script: &str, folder: &str, terms: &RunTerms) -> String {
    let email = format!("{}@agents.invalid", terms.agent_id.as_deref().unwrap_or("agent"));
    let shim = include_str!("git-shim.sh");
    let words = [&terms.agent_name, &email, shim].map(quoted).join(" ");
    and_then(script, include_str!("launchers.sh"), &format!("{folder} {words}"))
}

/// The host's `script`, and then what hides its files from the clone in `workspace`.
pub fn with_exclusions(script: &str, workspace: &str) -> String {
    and_then(script, include_str!("exclusions.sh"), workspace)
}

fn and_then(script: &str, ours: &str, arguments: &str) -> String {
    format!("{script} && sh -ec {} sh {arguments}", quoted(ours))
}

/// For programs that use git without the launcher. With no GitHub connection the host sets the
/// identity to nothing, which git takes for an error.
pub fn mend_identity(variables: &mut Variables) {
    let Some(folder) = of_host(variables, "GITHUB_LAUNCHER_DIR").map(String::from) else { return };
    variables.retain(|(name, value)| !(value.is_empty() && IDENTITY.contains(&name.as_str())));
    for (name, value) in variables {
        if name == "GIT_CONFIG_GLOBAL" && value == "/dev/null" {
            *value = format!("{folder}/gitconfig");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_takes_no_file_of_the_host_even_by_force() {
        let home = tempfile::tempdir().unwrap();
        let clone = "git config --global user.name a; git config --global user.email a@b.invalid
            git init --quiet; mkdir .paperclip-runtime; echo old >.paperclip-runtime/committed
            git add -A; git commit --quiet -m Begin";
        let work = "echo key | tee .paperclip-runtime/committed >.paperclip-runtime/auth.json; echo work >new
            git add -A --force || echo refused; git stash --quiet --all || echo refused
            git stash --quiet -u; git stash pop >&2; git add -A; git commit --quiet -m Work
            cat .paperclip-runtime/auth.json; git grep -e key -e work HEAD";
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{}\n{work}", with_exclusions(clone, "."))]);
        let output = shell.current_dir(&home).env("GIT_CONFIG_GLOBAL", home.path().join("config"));
        let printed = String::from_utf8(output.output().unwrap().stdout).unwrap();
        assert_eq!(printed, "refused\nrefused\nkey\nHEAD:new:work\n");
    }

    #[test]
    fn a_file_that_the_project_encrypts_is_never_committed_in_clear_text() {
        let home = tempfile::tempdir().unwrap();
        let clone = "git config --global user.name a; git config --global user.email a@b.invalid
            git init --quiet; echo '*.key filter=git-crypt diff=git-crypt' >.gitattributes
            echo cipher >'old one.key'; git add -A; git commit --quiet -m Begin";
        let work = "echo clear | tee 'old one.key' new.key >other; git add -A
            git commit --quiet -m Work; git grep -e clear -e cipher HEAD";
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{}\n{work}", with_exclusions(clone, "."))]);
        let output = shell.current_dir(&home).env("GIT_CONFIG_GLOBAL", home.path().join("config"));
        let printed = String::from_utf8(output.output().unwrap().stdout).unwrap();
        assert_eq!(printed, "HEAD:old one.key:cipher\nHEAD:other:clear\n");
    }
}
