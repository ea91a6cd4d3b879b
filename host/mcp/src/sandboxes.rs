//! The leases that this server has made or taken up, which are the only ones that its tools can name.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use bridge_runner::lock;
use bridge_wire::usage::dollars;
use futures_util::future::join_all;
use host_sandbox::words::kept_in_words;
use host_sandbox::words::{overwriting, refusal};
use host_sandbox::{
    Assessment, Closed, ErrorKind, LeaseRequest, Plan, Purpose, Sandbox, Severity, WhenIdle,
};
use tokio::sync::{self, OwnedSemaphorePermit, RwLock, RwLockReadGuard, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::bounds::{Bounds, Lent};
use crate::charges::Charges;
use crate::local_edits::LocalEdits;
use crate::named;

/// The sandbox that a tool uses unless it names another.
const MAIN: &str = "main";
const MOST_SANDBOXES: usize = 8;
const BUDGET_CHECK: Duration = Duration::from_secs(2);
/// How long the end waits to save work that was never pulled. A client kills us a few seconds after it leaves.
const LAST_SAVE: Duration = Duration::from_millis(1500);

type Variables = Vec<(String, String)>;

/// A sandbox that the tools can name.
pub struct Served {
    sandbox: Sandbox,
    /// For each command, where the sandbox itself has the values that an earlier server gave it.
    pub variables: Variables,
    /// Held while a tool changes files, so that none of them undoes another's change.
    pub local_edits: sync::Mutex<LocalEdits>,
    /// A fork's place among those that there may be, which it gives up as it is removed.
    place: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Deref for Served {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub struct Sandboxes {
    pub bounds: Bounds,
    assessment: Assessment,
    live: Mutex<BTreeMap<String, Arc<Served>>>,
    charges: sync::Mutex<Charges>,
    places_for_forks: Arc<Semaphore>,
    /// Held while the main sandbox is being made, so that it is made once.
    starting_main: sync::Mutex<()>,
    /// A start that outlasts its call, whose failure the next call is told of.
    awaited_start: sync::Mutex<Option<JoinHandle<Result<()>>>>,
    /// Read while any sandbox is being made or ended, so that the server's end waits for that.
    is_closed: RwLock<bool>,
}

impl Sandboxes {
    pub async fn new(mut bounds: Bounds) -> Result<Self> {
        let mut assessment = bounds.environment.assess(&bounds.request).await?;
        if let Some(lent) = &bounds.lent {
            assessment.budget_nano_usd = bounds.request.budget_nano_usd.or(lent.budget_nano_usd);
        }
        if bounds.request.name.is_some() {
            bounds.request.run_id = named::run_id(&assessment, bounds.folder.as_deref());
        }
        Ok(Self {
            bounds,
            assessment,
            live: Mutex::default(),
            charges: sync::Mutex::default(),
            places_for_forks: Arc::new(Semaphore::new(MOST_SANDBOXES - 1)),
            starting_main: sync::Mutex::default(),
            awaited_start: sync::Mutex::default(),
            is_closed: RwLock::default(),
        })
    }

    /// The main sandbox is started if need be. That goes on if the call is cancelled.
    pub async fn get(self: &Arc<Self>, name: Option<&str>) -> Result<Arc<Served>> {
        let name = name.unwrap_or(MAIN);
        if let Some(sandbox) = self.find(name) {
            return Ok(sandbox);
        }
        if name != MAIN {
            let known = Vec::from_iter(lock(&self.live).keys().cloned()).join(", ");
            let hint = format!("leave `sandbox` out for the main one; running now: {known}");
            return Err(refusal(format!("this server has no sandbox named {name:.80}"), hint));
        }
        let mut awaited = self.awaited_start.lock().await;
        loop {
            if let Some(sandbox) = self.find(MAIN) {
                return Ok(sandbox);
            }
            let this = self.clone();
            let start = || tokio::spawn(async move { this.start_main().await });
            let started = awaited.get_or_insert_with(start).await;
            *awaited = None;
            started??;
        }
    }

    fn find(&self, name: &str) -> Option<Arc<Served>> {
        lock(&self.live).get(name).cloned()
    }

    async fn start_main(&self) -> Result<()> {
        let _alone = self.starting_main.lock().await;
        let _open = self.while_open().await?;
        let environment = &self.bounds.environment;
        let budget_nano_usd = self.budget_for_one_more().await?;
        if let Some(lent) = &self.bounds.lent {
            let sandbox = self.take_up(lent).await?;
            self.serve(MAIN, sandbox, lent.variables.clone(), LocalEdits::default(), None);
            return Ok(());
        }
        let request = LeaseRequest { budget_nano_usd, ..self.bounds.request.clone() };
        if let Some(sandbox) = named::resume(environment, &request).await? {
            self.charges.lock().await.add(sandbox.lease());
            self.serve(MAIN, sandbox, request.spec.env, LocalEdits::default(), None);
            return Ok(());
        }
        let sandbox = Sandbox::open(environment, &request).await?;
        self.charges.lock().await.add(sandbox.lease());
        let mut local_edits = LocalEdits::default();
        if let Some(folder) = &self.bounds.folder {
            local_edits = LocalEdits::none_in(folder).await;
            if let Err(error) = self.send_folder(&sandbox).await {
                _ = sandbox.discard().await;
                return Err(error);
            }
        }
        self.serve(MAIN, sandbox, Variables::new(), local_edits, None);
        Ok(())
    }

    /// A lease that was never synced is sent the folder, unless it has files that would be lost.
    async fn take_up(&self, lent: &Lent) -> Result<Sandbox> {
        let environment = &self.bounds.environment;
        let sandbox = Sandbox::of(environment, lent.lease.clone());
        let budget_nano_usd = self.bounds.request.budget_nano_usd;
        let is_first_use = !self.charges.lock().await.has(&lent.lease);
        if is_first_use {
            if budget_nano_usd.is_some() {
                let request = LeaseRequest { budget_nano_usd, ..LeaseRequest::by_hand("mcp") };
                environment.resume(&lent.lease, &request).await?;
            }
            self.charges.lock().await.add(&lent.lease);
        }
        sandbox.wake().await?;
        let workspace = sandbox.workspace()?;
        if let Some(folder) = &self.bounds.folder
            && workspace.folder().await?.is_none()
            && workspace.plan(folder).await?.unpulled.is_empty()
        {
            self.send_folder(&sandbox).await?;
        }
        Ok(sandbox)
    }

    /// Gives the fork's name. It goes on if the call is cancelled.
    pub async fn fork(self: &Arc<Self>, source: Arc<Served>, at: Option<u64>) -> Result<String> {
        let this = self.clone();
        tokio::spawn(async move { this.add_fork(&source, at).await }).await?
    }

    async fn add_fork(&self, source: &Served, at: Option<u64>) -> Result<String> {
        let _open = self.while_open().await?;
        let place = self.places_for_forks.clone().try_acquire_owned().map_err(|_| {
            let problem = format!("this server has {MOST_SANDBOXES} sandboxes, its limit");
            refusal(problem, "end one with the tool `destroy`")
        })?;
        let request = LeaseRequest {
            purpose: Purpose::Person,
            when_idle: self.bounds.request.when_idle,
            sleep_after_ms: self.bounds.request.sleep_after_ms,
            budget_nano_usd: self.budget_for_one_more().await?,
            ..LeaseRequest::for_run("mcp")
        };
        let mut forks = match at {
            Some(step) => source.history().await?.fork(step, &request, 1).await?,
            None => source.fork(&request, 1).await?,
        };
        let fork = forks.remove(0);
        let local_edits = source.local_edits.lock().await.clone();
        let mut charges = self.charges.lock().await;
        let name = format!("fork-{}", charges.count());
        charges.add(fork.lease());
        self.serve(&name, fork, source.variables.clone(), local_edits, Some(place));
        Ok(name)
    }

    fn serve(
        &self,
        name: &str,
        sandbox: Sandbox,
        variables: Variables,
        local_edits: LocalEdits,
        place: Option<OwnedSemaphorePermit>,
    ) {
        let served =
            Served { sandbox, variables, local_edits: local_edits.into(), place: place.into() };
        lock(&self.live).insert(name.into(), Arc::new(served));
    }

    fn remove(&self, name: &str) -> Option<Arc<Served>> {
        lock(&self.live).remove(name).inspect(|served| drop(lock(&served.place).take()))
    }

    async fn while_open(&self) -> Result<RwLockReadGuard<'_, bool>> {
        let open = Some(self.is_closed.read().await).filter(|is_closed| !**is_closed);
        open.ok_or_else(|| refusal("the server is closing", "start it again"))
    }

    pub fn folder(&self) -> Result<&PathBuf> {
        self.bounds.folder.as_ref().ok_or_else(|| {
            let hint =
                "use `write_file` and `read_file`, or ask the user to start it with `--sync DIR`";
            refusal("this server was given no folder of the user's", hint)
        })
    }

    pub async fn send_folder(&self, sandbox: &Sandbox) -> Result<Plan> {
        let environment = self.bounds.environment.clone();
        let warn = move |unpulled| {
            let (warning, saved) = overwriting(unpulled);
            environment.log(Severity::Warning, &format!("{warning}; {saved}"));
        };
        let plan = sandbox.sync(self.folder()?, warn).await?;
        if self.bounds.sends_history {
            sandbox.send_history(self.folder()?).await?;
        }
        Ok(plan)
    }

    /// Ends a sandbox, and says where its work is, if it had any. It goes on if the call is cancelled.
    pub async fn destroy(self: &Arc<Self>, name: String) -> Result<(Closed, Option<String>)> {
        if let Some(Lent { lease, .. }) = self.bounds.lent.as_ref().filter(|_| name == MAIN) {
            return Err(refusal(
                format!("the main sandbox is the user's own lease {}", lease.id),
                format!("only they can end it, with `host-harness lease destroy {}`", lease.id),
            ));
        }
        let this = self.clone();
        let closing = async move {
            // A main sandbox with a name can't start afresh until this one has given that up.
            let _alone = if name == MAIN { Some(this.starting_main.lock().await) } else { None };
            let _open = this.while_open().await?;
            let Some(sandbox) = this.remove(&name) else {
                let problem = format!("this server has no sandbox named {name:.80}");
                return Err(refusal(problem, "give `main`, or a name from `fork`"));
            };
            _ = this.budget_left().await;
            let closed = sandbox.close().await?;
            let note = closed.note(sandbox.id());
            note.as_ref().inspect(|note| this.bounds.environment.log(Severity::Info, note));
            Ok((closed, note))
        };
        tokio::spawn(closing).await?
    }

    /// Forgets the leases that the bridge says have ended, so that the main one can start afresh.
    /// It gives a clause for each whose history has its work.
    pub async fn forget_lost(&self) -> Vec<String> {
        let mut kept = Vec::new();
        let live = lock(&self.live).clone();
        for (name, sandbox) in live {
            let shown = sandbox.environment().show(sandbox.id()).await;
            if let Some(step) = shown.as_ref().ok().and_then(|view| view.own_kept_step()) {
                kept.push(kept_in_words(step));
            }
            if shown.map_or_else(|it| it.kind == ErrorKind::LeaseLost, |it| it.end_reason.is_some())
            {
                self.remove(&name);
            }
        }
        kept
    }

    /// What is left of the budget, which all the leases share.
    async fn budget_for_one_more(&self) -> Result<Option<u64>> {
        let left = self.budget_left().await?;
        if left == Some(0) {
            let budget = dollars(self.assessment.budget_nano_usd.unwrap_or(0));
            let hint = "tell the user, who can start the server again";
            return Err(refusal(format!("this server has used up its budget of {budget}"), hint));
        }
        Ok(left)
    }

    async fn budget_left(&self) -> Result<Option<u64>> {
        let Some(budget) = self.assessment.budget_nano_usd else { return Ok(None) };
        self.charges.lock().await.left_of(&self.bounds.environment, budget).await.map(Some)
    }

    /// A bridge holds each lease to its own budget. This holds several to their sum.
    pub async fn hold_to_budget<Never>(&self) -> Never {
        loop {
            tokio::time::sleep(BUDGET_CHECK).await;
            let is_shared = self.charges.lock().await.count() > 1;
            if is_shared && matches!(self.budget_left().await, Ok(Some(0))) {
                self.leave_all().await;
            }
        }
    }

    pub async fn close(&self) {
        *self.is_closed.write().await = true;
        self.leave_all().await;
    }

    async fn leave_all(&self) {
        let live = lock(&self.live).clone();
        join_all(live.iter().map(async |(name, sandbox)| {
            self.leave(sandbox).await;
            self.remove(name);
        }))
        .await;
    }

    async fn leave(&self, sandbox: &Sandbox) {
        if self.bounds.lent.as_ref().is_some_and(|lent| lent.lease.id == sandbox.id()) {
            return;
        }
        let closed = match self.assessment.when_idle {
            Some(WhenIdle::Sleep) => None,
            _ => timeout(LAST_SAVE, sandbox.close()).await.ok(),
        };
        let closed = match closed {
            Some(closed) => closed,
            None => sandbox.leave_asleep().await,
        };
        let environment = sandbox.environment();
        match closed.map(|closed| closed.note(sandbox.id())) {
            Ok(note) => note.iter().for_each(|note| environment.log(Severity::Info, note)),
            Err(error) => environment.log(Severity::Warning, &error.to_string()),
        }
    }
}
