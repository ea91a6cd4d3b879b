//! A project together with the bridge that its sandbox is on.

use std::path::{Path, PathBuf};

use anyhow::Result;
use host_harness::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::file::ProjectFile;
use super::folder::{self, Project};
use super::record::{Held, Record};
use super::trust;
use crate::cli::global::Global;
use crate::cli::{config_file, digest};

pub struct Site {
    pub(super) project: Project,
    pub(super) file: ProjectFile,
    pub config: Config,
    record: PathBuf,
}

impl Site {
    /// `given` is the config of `--config`, which wins over the file's.
    pub fn find(global: &Global, given: Config) -> Result<Self> {
        let project = Project::around_here(global)?;
        let file = ProjectFile::of(&project.root)?;
        let config = match file.value("config").filter(|_| global.config.is_none()) {
            None => given,
            Some(path) => {
                trust::require(&project, &file)?;
                config_file::with_token(config_file::read(Path::new(path))?)
            }
        };
        let url = config.bridge_url().unwrap_or_default().trim_end_matches('/');
        let bridge = digest::of([url, global.company.as_deref().unwrap_or_default()]);
        let record = project.state.join(format!("sandbox-{bridge:.8}.v1.json"));
        Ok(Self { project, file, config, record })
    }

    pub fn root(&self) -> &Path {
        &self.project.root
    }

    /// The record as it is now, which another process may be about to change.
    pub fn peek(&self) -> Result<Record> {
        folder::load(&self.record)
    }

    pub async fn hold(&self) -> Result<Held> {
        Held::take(&self.record).await
    }

    /// Another file of the project's state, which is the same on every bridge.
    pub fn load<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        folder::load(&self.project.state.join(name))
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        folder::save(&self.project.state.join(name), value)
    }
}
