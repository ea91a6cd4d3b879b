//! The host's copy back, with what it would lose on either side put right.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host_sandbox::git::Repository;
use host_sandbox::{Command, Error, Mapping, Result, Status};

use super::checkout::{self, Checkout};
use super::delivery::{Delivery, Settled};
use super::excluded::Excluded;
use super::forms::{HISTORY_ARCHIVE, WORKSPACE_ARCHIVE};
use super::listing::Listing;
use super::run::Run;
use super::staging::{Findings, Staging};
use super::{archive, blocking, origin};

const LISTING_MS: u64 = 120_000;

impl Run {
    pub async fn after_push(&self, pushed: &[Mapping]) -> Result<()> {
        if let Some(clone) = pushed.iter().find(|it| it.target.ends_with(HISTORY_ARCHIVE)) {
            let source = clone.source.clone();
            let read_note = move || archive::content_of(&source, Path::new(origin::FETCH_NOTE));
            let note = blocking::run(read_note).await.map_err(failure)?;
            self.notes().cloned = origin::checkout_in(&note);
        }
        if pushed.iter().any(|mapping| mapping.target.ends_with(WORKSPACE_ARCHIVE)) {
            self.note_what_was_sent().await?;
        }
        Ok(())
    }

    pub(super) async fn note_what_was_sent(&self) -> Result<()> {
        self.forget_copy_back().await?;
        self.list(&["sent", &self.began_ms().to_string()]).await.map(drop)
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
            let delivery = self.amend_copy(mapping).await;
            self.notes().copy_back = Some(delivery.clone());
            delivery?;
        }
        Ok(())
    }

    async fn amend_copy(&self, mapping: &Mapping) -> Result<Option<Arc<Delivery>>> {
        let listing = Listing::read(&self.list(&["since"]).await?);
        let Some(folder) = self.folder(&listing)? else { return Ok(None) };
        let folder = folder.canonicalize().map_err(failure)?;
        let turn = self.turns.wait_for(&folder).await;
        let repository = checkout::repository_of(&folder, &listing.base).await?;
        if let Some(repository) = &repository
            && let Some(obstacle) = checkout::obstacle(repository, &listing.base).await?
        {
            return Err(refusal(obstacle));
        }
        // The host sends no clone of a subfolder, whatever the sandbox says of a base.
        let cloned =
            repository.as_ref().filter(|it| it.top() == folder && !listing.base.is_empty());
        let staging = Arc::new(Staging {
            copy: mapping.target.clone(),
            checkout: folder.clone(),
            listing,
            excluded: Excluded::new(&mapping.exclude),
            hidden_from_git: match cloned {
                Some(repository) => repository.hidden_files().await?,
                None => HashSet::new(),
            },
        });
        let amended = staging.clone();
        let Findings { contested, replaced, operator_has_worked } =
            blocking::run(move || amended.amend()).await.map_err(failure)?;
        let is_exact = !operator_has_worked && contested.is_empty();
        let not_taken = settle(&staging, cloned, contested).await?;
        let checkout = match repository {
            Some(it) => Some(Checkout::save(it, &folder, &replaced, &self.lease.id).await?),
            None => None,
        };
        let delivery = Delivery::new(
            checkout,
            not_taken,
            staging.excluded.clone(),
            is_exact.then_some(Settled(folder)),
        );
        delivery.clone().finish_after(mapping.target.clone(), turn);
        Ok(Some(delivery))
    }

    /// The folder that the host will lay the copy over. None for a plain folder that it has not named.
    fn folder(&self, listing: &Listing) -> Result<Option<PathBuf>> {
        let metadata = self.lease.metadata_json();
        let named = metadata["workspaceRealization"]["local"]["path"].as_str().map(PathBuf::from);
        let cloned = self.notes().cloned.clone();
        if cloned.is_some() && listing.base.is_empty() {
            return Err(refusal(
                "the sandbox has lost its list of what was sent, ~/.evermore-sent",
            ));
        }
        match cloned.or_else(|| named.filter(|folder| listing.is_of(folder))) {
            None if !listing.base.is_empty() => Err(refusal(
                "the worker can't tell which folder is the project's, as after a restart",
            )),
            folder => Ok(folder),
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

/// Merges what git can. Of the rest it keeps the operator's version, and gives the paths.
async fn settle(
    staging: &Arc<Staging>,
    repository: Option<&Repository>,
    contested: Vec<PathBuf>,
) -> Result<Vec<PathBuf>> {
    let mut not_taken = Vec::new();
    for path in contested {
        let merged = match repository.filter(|_| staging.has_two_files(&path)) {
            Some(repository) => {
                let agents = staging.copy.join(&path);
                repository.merge_into(&agents, &path, &staging.listing.base).await.is_ok()
            }
            None => false,
        };
        if !merged {
            not_taken.push(path.clone());
            let staging = staging.clone();
            blocking::run(move || staging.keep_operators(&path)).await.map_err(failure)?;
        }
    }
    Ok(not_taken)
}

fn refusal(cause: &str) -> Error {
    let message = format!("the agent's work was not copied back, because {cause}");
    Error::other("copy_back_refused", message)
}

fn failure(cause: impl Display) -> Error {
    refusal(&format!("it could not be compared with the project's folder: {cause}"))
}
