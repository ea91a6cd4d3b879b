//! Makes steps one at a time, in the order in which they were asked for.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bridge_transfer::history::{Look, Recorder, Segment};
use bridge_wire::command::Exit;
use bridge_wire::history::{Account, Cause, MOST_STEPS_A_CHAIN, Position};
use bridge_wire::ids::Generation;
use tokio::sync::{mpsc, oneshot, watch};

use super::outbox::Outbox;
use crate::lock::lock;
use crate::process::on_thread;

/// In the runner's folder, from a sleep until the wake.
const MEMORY_FILE: &str = "history";
const MOUNTED: &str = "the workspace is a folder of the bridge's machine";
const BACKLOG: &str = "the bridge has not collected the last steps";

/// What a step comes after.
#[derive(Clone)]
pub struct Occasion {
    pub cause: Cause,
    pub command: Option<String>,
    pub exit: Option<Exit>,
}

impl Occasion {
    pub const START: Self = Self { cause: Cause::Start, command: None, exit: None };
}

enum Order {
    Step(Occasion, Look, Instant),
    /// Write down what the recorder knows, so that a wake need not store the workspace again.
    Remember,
}

/// Of one workspace. Its task ends when this is dropped.
pub struct History {
    orders: mpsc::UnboundedSender<(Order, oneshot::Sender<()>)>,
    shared: Arc<Shared>,
}

struct Shared {
    /// None if there is nothing for it to do. The server locks it only while no order is under way.
    recorder: Mutex<Option<Recorder>>,
    /// How many orders are yet to be carried out.
    unfinished: Mutex<usize>,
    outbox: watch::Sender<Outbox>,
    folder: PathBuf,
    boot: String,
    generation: Generation,
    most_bytes: u64,
}

impl History {
    /// `folder` is the runner's own, and `mounts` are whole paths.
    pub fn new(
        (workspace, mounts): (&Path, &[String]),
        most_bytes: u64,
        folder: &Path,
        (generation, boot): (Generation, String),
    ) -> Self {
        let inside =
            mounts.iter().filter_map(|mount| Path::new(mount).strip_prefix(workspace).ok());
        let inside = Vec::from_iter(inside.map(PathBuf::from));
        let mut recorder = Recorder::new(workspace, &inside, most_bytes, MOST_STEPS_A_CHAIN);
        let mut outbox = Outbox::default();
        let file = folder.join(MEMORY_FILE);
        // A fork, and a lease from a snapshot, have the file of another lease.
        outbox.latest = recorder.load(&file, |note| {
            let (owner, latest): (Generation, Position) = serde_json::from_slice(note).ok()?;
            (owner == generation).then_some(latest)
        });
        _ = std::fs::remove_file(file);
        let is_mounted = mounts.iter().any(|mount| workspace.starts_with(mount));
        outbox.trouble = is_mounted.then(|| MOUNTED.into());
        let shared = Arc::new(Shared {
            recorder: Mutex::new((!is_mounted).then_some(recorder)),
            unfinished: Mutex::new(0),
            outbox: watch::Sender::new(outbox),
            folder: folder.into(),
            boot,
            generation,
            most_bytes,
        });
        let (orders, received) = mpsc::unbounded_channel();
        tokio::spawn(shared.clone().serve(received));
        Self { orders, shared }
    }

    pub fn outbox(&self) -> &watch::Sender<Outbox> {
        &self.shared.outbox
    }

    /// Makes a step if anything has changed, after those that were asked for before. That goes on
    /// whether or not anyone waits for the result. None says that there is nothing to wait for.
    pub fn step(
        &self,
        look: Look,
        occasion: impl FnOnce() -> Occasion,
    ) -> Option<oneshot::Receiver<()>> {
        let is_at_rest = *lock(&self.shared.unfinished) == 0;
        (!is_at_rest || self.shared.has_work(look))
            .then(|| self.order(Order::Step(occasion(), look, Instant::now())))
    }

    pub fn remember(&self) -> oneshot::Receiver<()> {
        self.order(Order::Remember)
    }

    fn order(&self, order: Order) -> oneshot::Receiver<()> {
        let (tell, done) = oneshot::channel();
        *lock(&self.shared.unfinished) += 1;
        _ = self.orders.send((order, tell));
        done
    }
}

impl Shared {
    fn has_work(&self, look: Look) -> bool {
        let outbox = self.outbox.borrow();
        let has_files = outbox.latest.is_some() || outbox.trouble.is_some();
        let is_due = match look {
            Look::Quick => outbox.must_begin_chain && outbox.trouble.is_none(),
            _ => outbox.must_begin_chain || has_files,
        };
        lock(&self.recorder).as_ref().is_some_and(|it| is_due || it.may_have_changed())
    }

    async fn serve(
        self: Arc<Self>,
        mut orders: mpsc::UnboundedReceiver<(Order, oneshot::Sender<()>)>,
    ) {
        while let Some((order, tell)) = orders.recv().await {
            match order {
                Order::Step(occasion, look, asked) if self.has_work(look) => {
                    self.make(occasion, look, asked).await
                }
                Order::Step(..) => {}
                Order::Remember => self.remember().await,
            }
            *lock(&self.unfinished) -= 1;
            _ = tell.send(());
        }
    }

    async fn make(
        self: &Arc<Self>,
        Occasion { cause, command, exit }: Occasion,
        look: Look,
        asked: Instant,
    ) {
        let look = if self.outbox.borrow().must_begin_chain { Look::Afresh } else { look };
        let is_full = self.outbox.borrow().is_full(self.most_bytes);
        let made = match is_full {
            true => Err(BACKLOG.into()),
            false => self.with_recorder(move |this, recorder| this.spool(recorder, look)).await,
        };
        self.outbox.send_modify(|outbox| {
            outbox.trouble = made.as_ref().err().cloned();
            if let Ok(Some((segment, spool))) = made {
                let paths = segment.paths.iter().map(|path| path.to_string_lossy().into());
                let account =
                    Account { cause, command, exit, files: segment.files, paths: paths.collect() };
                outbox.add(&self.boot, &segment, (account, asked), spool);
            }
        });
    }

    fn spool(
        &self,
        recorder: &mut Recorder,
        look: Look,
    ) -> Result<Option<(Segment, File)>, String> {
        let spool = tempfile::tempfile_in(&self.folder).map_err(|cause| {
            format!("a step could not be written in {}: {cause}", self.folder.display())
        })?;
        let made = recorder.step(&spool, look);
        let segment = made.map_err(|error| format!("{}: {}", error.message(), error.hint()))?;
        Ok(segment.map(|segment| (segment, spool)))
    }

    /// Without the file, the first step after the wake has the whole workspace.
    async fn remember(self: &Arc<Self>) {
        let Some(latest) = self.outbox.borrow().latest.clone() else { return };
        let save = move |this: &Self, recorder: &mut Recorder| {
            let note = serde_json::json!([this.generation, latest]).to_string();
            Ok(recorder.save(&this.folder.join(MEMORY_FILE), note.as_bytes()))
        };
        _ = self.with_recorder(save).await;
    }

    async fn with_recorder<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut Recorder) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let this = self.clone();
        let done = on_thread(move || {
            // The folder is a command's to delete.
            _ = std::fs::create_dir_all(&this.folder);
            lock(&this.recorder).as_mut().map_or(Err(MOUNTED.into()), |it| work(&this, it))
        });
        done.await.unwrap_or_else(|cause: io::Error| Err(format!("no step could be made: {cause}")))
    }
}
