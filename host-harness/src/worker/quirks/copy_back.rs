//! The host's copy back, with what it would lose on either side put right.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use host_harness::git::Repository;
use host_harness::{Command, Error, ErrorKind, Mapping, Result, Status};

use super::forms::{HISTORY_ARCHIVE, WORKSPACE_ARCHIVE};
use super::run::{CopyBack, Run};
use super::staging::{Listing, Staging};
use super::{archive, origin};

const LISTING_MS: u64 = 120_000;
/// The host copies no file from under a folder of these names, whether or not git ignores it.
pub const PASSED_OVER: [&str; 9] =
    ["build", "coverage", "dist", "out", "vendor", ".cache", ".next", ".turbo", "node_modules"];

impl Run {
    pub async fn after_push(&self, pushed: &[Mapping]) -> Result<()> {
        if let Some(clone) = pushed.iter().find(|it| it.target.ends_with(HISTORY_ARCHIVE)) {
            let read_note = |it: &PathBuf| archive::content_of(it, Path::new(origin::FETCH_NOTE));
            let note = on_files(&Arc::new(clone.source.clone()), read_note).await?;
            self.notes().checkout = origin::checkout_in(&note);
        }
        if pushed.iter().any(|mapping| mapping.target.ends_with(WORKSPACE_ARCHIVE)) {
            let began = self.began().duration_since(UNIX_EPOCH).unwrap_or_default();
            self.list(&["sent", &began.as_millis().to_string()]).await?;
        }
        Ok(())
    }

    /// The host lists ignored files by their paths from the top, and deletes any other file that a
    /// pattern has kept out. A transfer would match such a path in every folder, as tar does.
    pub fn before_pull(&self, mut mappings: Vec<Mapping>) -> Vec<Mapping> {
        let is_copy_back = |it: &&mut Mapping| it.exclude.iter().any(|it| it == "*/node_modules");
        for mapping in mappings.iter_mut().filter(is_copy_back) {
            let is_anywhere = |it: &str| it.starts_with("*/") || matches!(it, ".git" | ".git/*");
            let from_top = mapping.exclude.iter_mut().filter(|pattern| !is_anywhere(pattern));
            from_top.for_each(|pattern| pattern.insert_str(0, "./"));
        }
        mappings
    }

    /// If this fails the host applies nothing, and the work is kept.
    pub async fn after_pull(&self, pulled: &[Mapping]) -> Result<()> {
        self.restore_keys(pulled).await?;
        let workspace = self.lease.remote_cwd().unwrap_or_default();
        if let Some(mapping) = pulled.iter().find(|it| it.source == Path::new(&workspace)) {
            let copy_back = self.amend_copy(mapping).await?;
            self.notes().copy_back = Some(copy_back);
        }
        Ok(())
    }

    async fn amend_copy(&self, mapping: &Mapping) -> Result<CopyBack> {
        let listing = Listing::read(&self.list(&["since"]).await?);
        let Some(checkout) = self.checkout(&listing)? else { return Ok(CopyBack::default()) };
        let excluded = mapping.exclude.iter().map(PathBuf::from).collect();
        let staging =
            Arc::new(Staging { copy: mapping.target.clone(), checkout, listing, excluded });
        let contested = on_files(&staging, Staging::amend).await?;
        let repository = match staging.listing.base.is_empty() {
            true => None,
            false => Repository::around(&staging.checkout).await.ok(),
        };
        let mut not_taken = Vec::new();
        for path in contested {
            let merged = match repository.as_ref().filter(|_| staging.has_two_files(&path)) {
                Some(repository) => {
                    let agents = staging.copy.join(&path);
                    repository.merge_into(&agents, &path, &staging.listing.base).await.is_ok()
                }
                None => false,
            };
            if !merged {
                not_taken.push(path.clone());
                on_files(&staging, move |it| it.keep_operators(&path)).await?;
            }
        }
        let checkout = match repository {
            Some(repository) => Some((repository.top().into(), repository.head().await?)),
            None => None,
        };
        Ok(CopyBack { checkout, not_taken })
    }

    /// The folder that the host will lay the copy over. None for a plain folder that it has not named.
    fn checkout(&self, listing: &Listing) -> Result<Option<PathBuf>> {
        let metadata = self.lease.metadata_json();
        let named = metadata["workspaceRealization"]["local"]["path"].as_str().map(PathBuf::from);
        let cloned = self.notes().checkout.clone();
        match cloned.or_else(|| named.filter(|folder| listing.is_of(folder))) {
            None if !listing.base.is_empty() => Err(failure(
                "the worker does not know which folder that is, as after a restart".into(),
            )),
            checkout => Ok(checkout),
        }
    }

    async fn list(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let script = ["sh", "-ec", include_str!("listing.sh"), "sh"];
        let command = Command {
            timeout_ms: Some(LISTING_MS),
            control_traffic: true,
            ..Command::new(script.iter().chain(arguments).copied())
        };
        let output = self.environment.output(&self.lease, &command, b"").await?;
        match output.status {
            Status::Exited(0) => Ok(output.stdout),
            _ => Err(failure(format!("{:.300}", String::from_utf8_lossy(&output.stderr).trim()))),
        }
    }
}

async fn on_files<Files: Send + Sync + 'static, T: Send + 'static>(
    files: &Arc<Files>,
    work: impl FnOnce(&Files) -> std::io::Result<T> + Send + 'static,
) -> Result<T> {
    let files = files.clone();
    let done = tokio::task::spawn_blocking(move || work(&files)).await;
    done.map_err(std::io::Error::from).flatten().map_err(|cause| failure(cause.to_string()))
}

fn failure(cause: String) -> Error {
    let message = format!("the workspace could not be compared with the project's folder: {cause}");
    Error::new(ErrorKind::Other, "comparison_failed", message)
}
