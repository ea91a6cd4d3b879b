//! Putting the Runner's daemon in the sandbox. The host has one, and looks for it in the wrong folder.

use std::fs;
use std::path::{Path, PathBuf};

use host_sandbox::{Command, Mapping, MappingKind, Result, Severity, Transfer};

use crate::host_process::HostProcess;
use crate::quirks::run::Run;
use crate::quirks::variables::BRANDS;

impl Run {
    /// This is done before the host asks, since it gives that command too little time for an upload.
    pub async fn provide_daemon(&self) -> Result<()> {
        if !self.terms().await?.is_on_runner {
            return Ok(());
        }
        let host = HostProcess::find();
        if host.as_ref().and_then(|it| variable(it, "RUNNER_REMOTE_BINARY_PATH")).is_some() {
            return Ok(());
        }
        let Some(source) = host.as_ref().and_then(daemon_of) else {
            let message = "the Runner's daemon was not found among the host's files. If the run fails for want of it, start the host with PAPERCLIP_RUNNER_REMOTE_BINARY_PATH naming a paperclip-runnerd for Linux";
            self.environment.log(Severity::Warning, message);
            return Ok(());
        };
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let script = Command::new(["sh", "-ec", include_str!("daemon.sh"), "sh", &name]);
        let Some(target) = self.output_of(script).await.filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        let mapping = Mapping {
            source,
            target: target.into(),
            kind: MappingKind::File,
            mode: Some(0o755),
            exclude: Vec::new(),
            follow_symlinks: true,
            gitignore: false,
        };
        self.environment.sync(&self.lease, Transfer::push(vec![mapping]), &[]).await.map(drop)
    }
}

fn variable<'a>(host: &'a HostProcess, name: &str) -> Option<&'a str> {
    BRANDS.iter().find_map(|brand| host.variable(&format!("{brand}{name}")))
}

/// The one that the host takes the digest of. It is in the package `server` of the host's install.
fn daemon_of(host: &HostProcess) -> Option<PathBuf> {
    if let Some(named) = variable(host, "RUNNER_BINARY") {
        return Some(host.resolve(named));
    }
    let arguments = host.arguments().into_iter().skip(1);
    let mut scripts = arguments.filter_map(|word| host.resolve(word).canonicalize().ok());
    scripts.find_map(|script| script.ancestors().find_map(daemon_below))
}

fn daemon_below(folder: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(folder.join("node_modules")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path().join("server")).chain([folder.into()]).find_map(|server| {
        let brands = BRANDS.map(|brand| brand.trim_end_matches('_').to_lowercase());
        let files =
            brands.map(|it| server.join(format!("dist/vendor/{it}-runner/bin/{it}-runnerd")));
        files.into_iter().find(|file| file.is_file())
    })
}
