//! The copies of sandboxes' files, for snapshots and forks.
//!
//! A copy is laid out as the folder of a sandbox that sleeps. So a fork renames its copy and wakes
//! it, a lease from a snapshot does that to a copy of the snapshot, and a copy is removed as a
//! sandbox is. It is made under another name, which it has only until it is whole.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use bridge_runner::lock;
use bridge_wire::error::ErrorBody;
use bridge_wire::ids::Generation;

use super::docker::engine::Engine;
use super::docker::files;
use super::folder::ROOT;
use super::pause::Pauser;
use super::plan::Plan;
use super::refusal::{lost, not_saved};
use super::tree::copy::copy_tree;
use super::{fate, leftovers};
use crate::disk::{self, aside, if_found, make_folder};

const COPIES: &str = "copies";
const DRAFT: &str = "draft";

pub struct Copies {
    folder: PathBuf,
    pauser: Pauser,
    work: Mutex<HashMap<Generation, Weak<Work>>>,
}

/// What is being done under one key.
#[derive(Default)]
struct Work {
    turn: tokio::sync::Mutex<()>,
    given_up: AtomicBool,
}

impl Copies {
    pub fn new(state_dir: &Path, pauser: Pauser) -> Self {
        Self { folder: state_dir.join(COPIES), pauser, work: Mutex::default() }
    }

    pub fn folder(&self, key: &Generation) -> PathBuf {
        self.folder.join(key.as_str())
    }

    /// The key of each copy that is there, whole or not.
    pub fn keys(&self) -> Vec<Generation> {
        let found = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        found.filter_map(|it| it.path().file_stem()?.to_str()?.parse().ok()).collect()
    }

    fn work(&self, key: &Generation) -> Arc<Work> {
        let mut all = lock(&self.work);
        all.retain(|_, work| work.strong_count() > 0);
        let work = all.get(key).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(key.clone(), Arc::downgrade(&work));
        work
    }

    /// Copies the files of a sandbox or of another copy, and returns their size. It goes on if this
    /// future is dropped, until the key is removed.
    pub async fn make(
        &self,
        source: &Path,
        key: &Generation,
        durable: bool,
    ) -> Result<Option<u64>, ErrorBody> {
        let work = self.work(key);
        let source = source.to_owned();
        let copy = self.folder(key);
        let pauser = self.pauser.clone();
        let task = tokio::spawn(async move {
            let _turn = work.turn.lock().await;
            let draft = copy.with_extension(DRAFT);
            let made = async {
                leftovers::remove(&draft).await.map_err(not_saved)?;
                let filled = pauser.during(&source, fill(&source, &draft, &work));
                let bytes = filled.await.map_err(not_saved)??;
                publish(&draft, &copy, durable, &work).await.map_err(not_saved)?;
                Ok(bytes)
            };
            let made = made.await;
            let _ = leftovers::remove(&draft).await;
            made
        });
        task.await.map_err(|error| not_saved(error.into()))?
    }

    /// Gives up any copy that is under way, and removes any that is made.
    pub async fn remove(&self, key: &Generation) -> io::Result<()> {
        let work = self.work(key);
        let copy = self.folder(key);
        work.given_up.store(true, Relaxed);
        let _turn = work.turn.lock().await;
        leftovers::remove(&copy.with_extension(DRAFT)).await?;
        leftovers::remove(&copy).await
    }

    /// Removes what a bridge that was killed had half made.
    pub async fn remove_draft(&self, key: &Generation) -> io::Result<()> {
        let work = self.work(key);
        let _turn = work.turn.lock().await;
        leftovers::remove(&self.folder(key).with_extension(DRAFT)).await
    }
}

impl Drop for Copies {
    /// A bridge that stops must not wait for a copy, which the next one makes again.
    fn drop(&mut self) {
        let all = lock(&self.work);
        all.values().filter_map(Weak::upgrade).for_each(|work| work.given_up.store(true, Relaxed));
    }
}

async fn fill(source: &Path, draft: &Path, work: &Arc<Work>) -> Result<Option<u64>, ErrorBody> {
    let removed = || lost("they were removed before they could be copied");
    let opened = Arc::new(if_found(File::open(source)).map_err(not_saved)?.ok_or_else(removed)?);
    make_folder(draft).map_err(not_saved)?;
    let bytes = async {
        if source.join(ROOT).exists() {
            let opened = opened.clone();
            let draft = draft.to_owned();
            let work = work.clone();
            let copy = aside(move || copy_tree(&opened, ROOT, &draft, &work.given_up));
            return copy.await.map(Some).map_err(not_saved);
        }
        let Plan { name, container, .. } = Plan::read(source).map_err(not_saved)?;
        let container = container.ok_or_else(removed)?;
        let engine = Engine::connect(&container.engine).await?;
        let plan = Plan { name: Plan::new_name(), container: Some(container), ..Plan::default() };
        plan.write(draft).map_err(not_saved)?;
        files::copy(&engine, (source, &name), (draft, &plan.name)).await
    };
    let bytes = bytes.await;
    // A removal that had begun would have taken some of the files from under the copy.
    if fate::is_whole(&opened) { bytes } else { Err(removed()) }
}

async fn publish(draft: &Path, copy: &Path, durable: bool, work: &Work) -> io::Result<()> {
    if work.given_up.load(Relaxed) {
        return Err(io::Error::other("the copy was given up"));
    }
    fate::begin(draft, true)?;
    if durable {
        make_durable(draft).await?;
    }
    leftovers::remove(copy).await?;
    fs::rename(draft, copy)?;
    if let Some(parent) = copy.parent().filter(|_| durable).map(Path::to_owned) {
        aside(move || disk::sync(&parent)).await?;
    }
    Ok(())
}

/// Waits until the files of a sandbox or a copy would outlast a power cut.
pub async fn make_durable(folder: &Path) -> io::Result<()> {
    let opened = File::open(folder)?;
    let has_root = folder.join(ROOT).exists();
    let sync = move || {
        if !has_root {
            // Only root could open the engine's folder, to sync that disk alone.
            rustix::fs::sync();
        }
        // One call for the whole disk is far quicker than one for each file.
        Ok(rustix::fs::syncfs(opened)?)
    };
    aside(sync).await
}
