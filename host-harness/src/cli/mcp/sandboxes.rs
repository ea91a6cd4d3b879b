//! The leases that this server has made, which are the only ones that its tools can name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bridge_wire::usage::dollars;
use futures_util::future::join_all;
use host_harness::git::{Channel, Outgoing, Patch};
use host_harness::{
    Ending, Environment, ErrorKind, Grant, Lease, LeaseRequest, Purpose, Renewal, Tenure, Workspace,
};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::cli::print::{self, refusal};
use crate::cli::shape::mounts;
use crate::cli::shape::overlay::{Overlay, WHEN_IDLE, budget_of};
use crate::cli::shape::wanted::Wanted;
use crate::cli::sync::{self, report};
use crate::cli::target::{SLOW_CALL, Target};

/// The sandbox that a tool uses unless it names another.
const MAIN: &str = "main";
const MOST_SANDBOXES: usize = 8;
const BUDGET_CHECK: Duration = Duration::from_secs(2);
/// How long the end waits to save work that was never pulled. A client kills us a few seconds after it leaves.
const LAST_DIFF: Duration = Duration::from_millis(1500);

/// What the person who started the server has allowed.
pub struct Bounds {
    pub target: Target,
    pub wanted: Wanted,
    pub folder: Option<PathBuf>,
    pub sends_history: bool,
    pub state: PathBuf,
}

pub struct Sandbox {
    pub environment: Environment,
    pub lease: Lease,
    pub workspace: Workspace,
    _renewal: Option<Renewal>,
}

#[derive(Default)]
struct Table {
    live: BTreeMap<String, Arc<Sandbox>>,
    /// The id of every lease that there has been, since all count toward the budget.
    made: Vec<String>,
    is_closed: bool,
}

pub struct Sandboxes {
    pub bounds: Bounds,
    /// Held while a lease is being made, so that it is made once and the end waits for it.
    table: Mutex<Table>,
}

impl Sandboxes {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, table: Mutex::default() }
    }

    /// The main sandbox is started if need be. That goes on if the call is cancelled.
    pub async fn get(self: &Arc<Self>, name: Option<&str>) -> Result<Arc<Sandbox>> {
        let (this, name) = (self.clone(), name.unwrap_or(MAIN).to_owned());
        tokio::spawn(async move { this.find_or_start(&name).await }).await?
    }

    async fn find_or_start(&self, name: &str) -> Result<Arc<Sandbox>> {
        let table = &mut *self.table.lock().await;
        if let Some(sandbox) = table.live.get(name) {
            return Ok(sandbox.clone());
        }
        if name != MAIN {
            let known: Vec<_> = table.live.keys().map(String::as_str).collect();
            let hint =
                format!("leave `sandbox` out for the main one; running now: {}", known.join(", "));
            return Err(refusal(format!("this server has no sandbox named {name:.80}"), hint));
        }
        let target = self.within_budget(table).await?;
        let environment = target.environment();
        let grant = self
            .bounds
            .wanted
            .acquire(&environment, &target.config, &request(), Purpose::Command)
            .await?;
        let sandbox = self.adopt(table, environment, grant);
        if self.bounds.folder.is_some()
            && let Err(error) = self.send_folder(&sandbox).await
        {
            _ = sandbox.environment.destroy(&sandbox.lease).await;
            return Err(error);
        }
        table.live.insert(name.into(), sandbox.clone());
        Ok(sandbox)
    }

    /// Gives the fork's name.
    pub async fn fork(self: &Arc<Self>, source: Arc<Sandbox>) -> Result<String> {
        let this = self.clone();
        let forking = async move {
            let table = &mut *this.table.lock().await;
            if table.live.len() >= MOST_SANDBOXES {
                let problem = format!("this server has {MOST_SANDBOXES} sandboxes, its limit");
                return Err(refusal(problem, "end one with the tool `destroy`"));
            }
            let environment = this.within_budget(table).await?.environment();
            let record = source.workspace.hold_record().await?;
            let patient = environment.clone().limited_to(SLOW_CALL);
            let name = format!("fork-{}", table.made.len());
            for grant in patient.fork(&source.lease, &request(), 1).await? {
                let fork = this.adopt(table, environment.clone(), grant);
                table.live.insert(name.clone(), fork.clone());
                record.iter().try_for_each(|record| fork.workspace.inherit(record))?;
            }
            Ok(name)
        };
        tokio::spawn(forking).await?
    }

    fn adopt(&self, table: &mut Table, environment: Environment, grant: Grant) -> Arc<Sandbox> {
        let Grant { lease, renew_in_ms, .. } = grant;
        table.made.push(lease.id.clone());
        let _renewal = renew_in_ms.map(|ms| Renewal::start(environment.clone(), lease.clone(), ms));
        let workspace = Workspace::new(&environment, &lease, &sync::records_in(&self.bounds.state));
        Arc::new(Sandbox { environment, lease, workspace, _renewal })
    }

    pub fn folder(&self) -> Result<&PathBuf> {
        self.bounds.folder.as_ref().ok_or_else(|| {
            let hint =
                "use `write_file` and `read_file`, or ask the user to start it with `--sync DIR`";
            refusal("this server was given no folder of the user's", hint)
        })
    }

    pub async fn send_folder(&self, sandbox: &Sandbox) -> Result<host_harness::Plan> {
        let (folder, Sandbox { environment, lease, .. }) = (self.folder()?, sandbox);
        mounts::refuse_sync_through(environment, lease).await?;
        let plan = sandbox.workspace.sync(folder, report::unpulled).await?;
        if self.bounds.sends_history {
            let channel = &Channel::new(environment, lease);
            channel.require_git().await?;
            Outgoing::prepare(folder).await?.send(channel, None).await?;
        }
        Ok(plan)
    }

    pub async fn remove(&self, name: &str) -> Option<Arc<Sandbox>> {
        self.table.lock().await.live.remove(name)
    }

    /// Forgets the leases that the bridge says have ended, so that the main one can start afresh.
    pub async fn forget_lost(&self) {
        let table = &mut *self.table.lock().await;
        for (name, sandbox) in table.live.clone() {
            let shown = sandbox.environment.show(&sandbox.lease.id).await;
            if shown.map_or_else(|it| it.kind == ErrorKind::LeaseLost, |it| it.end_reason.is_some())
            {
                table.live.remove(&name);
            }
        }
    }

    /// The target for one more lease, with what is left of the budget, which all of them share.
    async fn within_budget(&self, table: &Table) -> Result<Target> {
        if table.is_closed {
            return Err(refusal("the server is closing", "start it again"));
        }
        let budget_nano_usd = self.budget_left(&table.made).await?;
        if budget_nano_usd == Some(0) {
            let budget = dollars(budget_of(&self.bounds.target.config).unwrap_or(0));
            let hint = "tell the user, who can start the server again";
            return Err(refusal(format!("this server has used up its budget of {budget}"), hint));
        }
        // A spent budget must not take the agent's changes to the user's folder with it.
        let sleeps = (budget_nano_usd.is_some() && self.bounds.folder.is_some()).then_some(true);
        self.bounds
            .target
            .clone()
            .under(&Overlay { budget_nano_usd, sleeps, ..Overlay::default() })
            .await
    }

    async fn budget_left(&self, leases: &[String]) -> Result<Option<u64>> {
        let Some(mut left) = budget_of(&self.bounds.target.config) else { return Ok(None) };
        for id in leases {
            let charged = self.bounds.target.environment().details(id).await?.budget;
            left = left.saturating_sub(charged.map_or(0, |(_, charged)| charged));
        }
        Ok(Some(left))
    }

    /// A bridge holds each lease to its own budget. This holds several to their sum.
    pub async fn hold_to_budget<Never>(&self) -> Never {
        loop {
            tokio::time::sleep(BUDGET_CHECK).await;
            let table = &mut *self.table.lock().await;
            if table.made.len() > 1
                && !table.live.is_empty()
                && matches!(self.budget_left(&table.made).await, Ok(Some(0)))
            {
                self.leave_all(table).await;
            }
        }
    }

    pub async fn close(&self) {
        let table = &mut *self.table.lock().await;
        table.is_closed = true;
        self.leave_all(table).await;
    }

    async fn leave_all(&self, table: &mut Table) {
        let sandboxes = std::mem::take(&mut table.live);
        for left in join_all(sandboxes.values().map(|sandbox| self.leave(sandbox))).await {
            left.inspect_err(|error| print::remark("warning", format!("{error:#}"))).ok();
        }
    }

    /// Work that was never pulled is kept: as a patch, or else by leaving its sandbox asleep.
    async fn leave(&self, sandbox: &Sandbox) -> Result<()> {
        let Sandbox { environment, lease, workspace, .. } = sandbox;
        let is_saved =
            async || matches!(timeout(LAST_DIFF, self.save_patch(sandbox)).await, Ok(Ok(())));
        if self.bounds.target.config[WHEN_IDLE] == "sleep" || !is_saved().await {
            match environment.retain(lease).await {
                Ok(Ending::Destroyed) => {}
                Ok(_) => {
                    print::remark(
                        "note",
                        format!("lease {} sleeps, with the agent's files", lease.id),
                    );
                    return Ok(());
                }
                Err(error) if error.kind == ErrorKind::Unsupported => {
                    print::remark("warning", "changes that were never pulled end with the sandbox");
                }
                Err(error) => return Err(error.into()),
            }
        }
        environment.destroy(lease).await?;
        Ok(workspace.forget()?)
    }

    async fn save_patch(&self, Sandbox { lease, workspace, .. }: &Sandbox) -> Result<()> {
        let Some(folder) = &self.bounds.folder else { return Ok(()) };
        if workspace.plan(folder).await?.unpulled.is_empty() {
            return Ok(());
        }
        let path = self.bounds.state.join(format!("{}.patch", lease.id));
        tokio::fs::write(&path, Patch::of(workspace).await?.text().await?).await?;
        print::remark("note", format!("the agent's changes are saved in {}", path.display()));
        Ok(())
    }
}

fn request() -> LeaseRequest {
    LeaseRequest { tenure: Tenure::Held, ..LeaseRequest::for_run("mcp") }
}
