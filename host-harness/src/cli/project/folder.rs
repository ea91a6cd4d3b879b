//! The repository that a command is run in, and its part of the state folder.

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use host_harness::private_folder;
use host_harness::words::shown;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cli::digest;
use crate::cli::global::Global;
use crate::cli::print::refusal;

pub struct Project {
    pub root: PathBuf,
    /// The current folder, from the root.
    pub inside: PathBuf,
    /// Where what is remembered of it is kept.
    pub state: PathBuf,
}

impl Project {
    pub fn around_here(global: &Global) -> Result<Self> {
        let here = std::env::current_dir().context("the current folder can't be read")?;
        let Some(root) = here.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Err(refusal(
                format!(
                    "{} is in no git repository, so it has no sandbox of its own",
                    shown(&here)
                ),
                "go to a project or run `git init`; other sandboxes are named by their leases, which `host-harness lease list` shows",
            ));
        };
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        if home.is_some_and(|home| home.starts_with(root)) {
            return Err(refusal(
                format!("the repository here is {}, which holds your whole home", shown(root)),
                "run `git init` in the project's own folder, so that only that is sent",
            ));
        }
        let key = digest::of([root.as_os_str().as_bytes()]);
        Ok(Self {
            inside: here.strip_prefix(root)?.into(),
            state: global.state_folder()?.join("projects").join(key),
            root: root.into(),
        })
    }
}

/// A file of the project's state, or the default if there is none.
pub fn load<T: DeserializeOwned + Default>(file: &Path) -> Result<T> {
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
        read => read.with_context(|| format!("{} can't be read", shown(file)))?,
    };
    serde_json::from_slice(&bytes).map_err(|error| {
        let hint = "delete it; `host-harness lease list` still shows the sandbox, with its work";
        refusal(format!("{} is damaged: {error}", shown(file)), hint)
    })
}

/// It is written whole or not at all, for its owner alone.
pub fn save(file: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let folder = file.parent().unwrap_or(file);
        private_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec_pretty(value)?)?;
        draft.as_file().sync_data()?;
        draft.persist(file)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("{} can't be written", shown(file)))
}
