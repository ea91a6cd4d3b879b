//! A project's set-up script: when it is due, and running it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use host_harness::git::Repository;
use host_harness::{Command, Sandbox};

use super::file::NAME;
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::{digest, errand};

const LOCKFILES: [&str; 9] = [
    "*.lock",
    "*.lockb",
    "*.lockfile",
    "*-lock.json",
    "*-lock.yaml",
    "npm-shrinkwrap.json",
    "go.sum",
    "requirements*.txt",
    "requirements/*.txt",
];
/// These say what is needed where no lockfile does.
const MANIFESTS: [&str; 8] = [
    "package.json",
    "pyproject.toml",
    "setup.py",
    "Cargo.toml",
    "go.mod",
    "Gemfile",
    "pom.xml",
    "build.gradle*",
];
/// Runs the script in `$2` so that it stops at the first command that fails, even in a pipe.
const STRICTLY: &str = r#"if command -v bash >/dev/null; then exec bash -e -o pipefail -c "$2"; fi; exec sh -e -c "$2""#;

/// It changes with the script and the lockfiles.
pub async fn digest(script: &str, root: &Path) -> Result<String> {
    let repository = Repository::around(root).await?;
    let anywhere =
        |names: &[&str]| Vec::from_iter(names.iter().map(|it| format!(":(glob)**/{it}")));
    let mut files = repository.files_like(&anywhere(&LOCKFILES)).await?;
    if files.is_empty() {
        files = repository.files_like(&anywhere(&MANIFESTS)).await?;
    }
    files.sort();
    files.retain(|file| root.join(file).symlink_metadata().is_ok_and(|it| it.is_file()));
    let parts = files.iter().flat_map(|file| {
        [file.as_os_str().as_bytes().into(), std::fs::read(root.join(file)).unwrap_or_default()]
    });
    Ok(digest::of(parts.chain([Vec::from(script)])))
}

pub async fn run(
    sandbox: &Sandbox,
    script: &str,
    variables: &[(String, String)],
    interrupts: &mut Interrupts,
) -> Result<()> {
    print::note(format!("running the setup of {NAME}"));
    let mut command = Command::new(["sh", "-c", STRICTLY, "host-harness-setup", "", script]);
    command.env = variables.into();
    match errand::run_aloud(sandbox, command, interrupts).await? {
        None => Ok(()),
        Some(failure) => Err(refusal(
            format!("the setup of {NAME} {failure}"),
            "mend it, and it runs again with the next command; `host-harness lease network` lists any host that was blocked",
        )),
    }
}
