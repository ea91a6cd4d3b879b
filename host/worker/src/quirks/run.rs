//! What the worker remembers of one run. A worker that has lost this takes the work for unfetched.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use bridge_runner::lock;
use host_sandbox::words::now_ms;
use host_sandbox::{Environment, Lease, Result, RunTerms};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::delivery::{Delivery, Settled};
use super::keys::Keys;
use super::route::Route;
use super::session::Session;
use super::turns::Turns;
use super::variables::HostApi;

/// How many runs are remembered. The host never releases one that it keeps warm.
const MOST_RUNS: usize = 4096;

/// One run, as a call about it sees it.
pub struct Run {
    pub environment: Environment,
    pub lease: Lease,
    memory: Arc<Memory>,
    pub(super) turns: Arc<Turns>,
}

#[derive(Default)]
struct Memory {
    began_ms: OnceLock<u64>,
    terms: OnceCell<RunTerms>,
    /// When the run was concluded.
    conclusion: OnceCell<Instant>,
    last_call: Mutex<Option<Instant>>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub keys: Keys,
    pub session: Session,
    pub route: Option<Route>,
    /// How the agent reaches the host's API.
    pub api: Option<HostApi>,
    /// The repository that the host has sent a clone of.
    pub cloned: Option<PathBuf>,
    pub was_launched: bool,
    /// Set if the host has asked for the workspace since the agent was launched. There is no delivery
    /// to a folder that the worker does not know.
    pub copy_back: Option<Result<Option<Arc<Delivery>>>>,
    pub issue_is_closed: bool,
    pub was_released: bool,
    /// Whether a later run has resumed its lease.
    pub is_followed: bool,
    pub watch: Watch,
    /// Of this run once it has ended, and until then of the one that it has resumed.
    pub settled: Option<Settled>,
}

/// What is known of the Runner's daemon.
#[derive(Default)]
pub(super) struct Watch {
    pub doubtful_since: Option<Instant>,
    /// Why the daemon has ended. The host is given this in place of its log, and shows it in the run's.
    pub last_words: Option<String>,
}

/// The environment, the lease, and the holder on a bridge that has such.
type Key = (String, String, Option<String>);

#[derive(Default)]
pub struct Runs {
    /// The latest first.
    memories: Mutex<VecDeque<(Key, Arc<Memory>)>>,
    turns: Arc<Turns>,
}

impl Runs {
    pub fn find(&self, environment: Environment, lease: Lease, holder: Option<String>) -> Run {
        let key = (environment.scope.environment_id.clone(), lease.id.clone(), holder);
        let mut runs = lock(&self.memories);
        let known = runs.iter().position(|(other, _)| *other == key).and_then(|at| runs.remove(at));
        let memory = known.map(|(_, memory)| memory).unwrap_or_default();
        runs.push_front((key, memory.clone()));
        runs.truncate(MOST_RUNS);
        memory.began_ms.get_or_init(now_ms);
        *lock(&memory.last_call) = Some(Instant::now());
        Run { environment, lease, memory, turns: self.turns.clone() }
    }

    /// Of a run whose sandbox is kept, little but its release is remembered. The host names that run again
    /// when it destroys the sandbox.
    pub fn forget(&self, run: &Run, is_kept: bool) {
        let mut runs = lock(&self.memories);
        let known = runs.iter().position(|(_, memory)| Arc::ptr_eq(memory, &run.memory));
        if let Some((key, _)) = known.and_then(|at| runs.remove(at)).filter(|_| is_kept) {
            let settled = run.notes().settled.clone();
            let notes = Mutex::new(Notes { was_released: true, settled, ..Notes::default() });
            let conclusion = OnceCell::new_with(run.concluded_at());
            runs.push_front((key, Arc::new(Memory { notes, conclusion, ..Memory::default() })));
        }
    }
}

impl Run {
    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.memory.notes)
    }

    pub fn was_released(&self) -> bool {
        self.notes().was_released
    }

    /// For a run that has resumed the lease of `earlier`.
    pub fn follow(&self, earlier: &Self) {
        earlier.notes().is_followed = true;
        let settled = earlier.notes().settled.take();
        self.notes().settled = settled.filter(|_| earlier.concluded_at().is_some());
    }

    pub fn concluded_at(&self) -> Option<Instant> {
        self.memory.conclusion.get().copied()
    }

    /// How long ago the host's latest call about it came.
    pub(super) fn quiet_for(&self) -> Duration {
        lock(&self.memory.last_call).map_or(Duration::MAX, |at| at.elapsed())
    }

    /// When the first call about it came, which is before the host reads the project's files.
    pub(super) fn began_ms(&self) -> u64 {
        *self.memory.began_ms.get_or_init(now_ms)
    }

    pub(super) async fn terms(&self) -> Result<&RunTerms> {
        self.memory.terms.get_or_try_init(|| self.environment.run_terms(&self.lease)).await
    }

    pub(super) fn conclusion(&self) -> &OnceCell<Instant> {
        &self.memory.conclusion
    }
}
