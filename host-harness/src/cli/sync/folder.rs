//! Which folder a command on a lease acts on: the one that was synced to it, wherever it is run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use host_harness::Sandbox;
use host_harness::words::shown;

use crate::cli::print::{self, refusal};

pub const HERE: &str = ".";

pub fn check(folder: &Path) -> Result<()> {
    match folder.is_dir() {
        true => Ok(()),
        false => Err(refusal(
            format!("{} is not a folder", folder.display()),
            "name a folder that exists; for a single file there is `host-harness cp`",
        )),
    }
}

/// The synced folder, or the current one if none was synced.
pub async fn of(sandbox: &Sandbox) -> Result<PathBuf> {
    synced_or_here(sandbox.id(), sandbox.workspace()?.folder().await?)
}

pub fn synced_or_here(id: &str, synced: Option<PathBuf>) -> Result<PathBuf> {
    let Some(synced) = synced else { return Ok(HERE.into()) };
    if !synced.is_dir() {
        return Err(refusal(
            format!("lease {id} was synced from {}, which is no longer there", shown(&synced)),
            format!(
                "say where it is with `host-harness pull {id} --moved-to DIR`; `--into DIR` writes anywhere"
            ),
        ));
    }
    if !Path::new(HERE).canonicalize().is_ok_and(|here| here.starts_with(&synced)) {
        print::note(format!("the folder of lease {id} is {}", shown(&synced)));
    }
    Ok(synced)
}

/// The folder to sync, if `named` is the lease's. From inside that, `.` stands for all of it.
pub async fn to_sync(sandbox: &Sandbox, named: &Path) -> Result<PathBuf> {
    let Some(synced) = sandbox.workspace()?.folder().await? else { return Ok(named.into()) };
    let real = named.canonicalize()?;
    let mut between = real.ancestors().take_while(|folder| *folder != synced);
    let is_part = real.starts_with(&synced) && !between.any(|it| it.join(".git").exists());
    if real == synced {
        // A link on the way to it is checked by the sync.
        return Ok(named.into());
    } else if named == Path::new(HERE) && is_part {
        return Ok(synced);
    }
    let id = sandbox.id();
    Err(refusal(
        format!("lease {id} has the folder {}, and {} is another", shown(&synced), shown(&real)),
        format!(
            "`host-harness sync {id}` sends its own; to replace its workspace, add --switch-folder"
        ),
    ))
}
