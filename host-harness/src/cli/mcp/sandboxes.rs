//! The leases that this server has made or taken up, which are the only ones that its tools can name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bridge_wire::usage::dollars;
use futures_util::future::join_all;
use host_harness::git::{Channel, Outgoing};
use host_harness::{
    Environment, ErrorKind, Grant, Lease, LeaseRequest, Purpose, Renewal, Tenure, Workspace,
};
use tokio::sync::Mutex;

use super::bounds::Bounds;
use super::charges::Charges;
use super::leaving::leave;
use super::named;
use crate::cli::print::{self, refusal};
use crate::cli::shape::mounts;
use crate::cli::shape::overlay::{Overlay, budget_of};
use crate::cli::sync::{self, report};
use crate::cli::target::{SLOW_CALL, Target};

/// The sandbox that a tool uses unless it names another.
const MAIN: &str = "main";
const MOST_SANDBOXES: usize = 8;
const BUDGET_CHECK: Duration = Duration::from_secs(2);

type Variables = Vec<(String, String)>;

pub struct Sandbox {
    pub environment: Environment,
    pub lease: Lease,
    pub workspace: Workspace,
    /// For each command, where the sandbox itself has the values that an earlier server gave it.
    pub variables: Variables,
    _renewal: Option<Renewal>,
}

#[derive(Default)]
struct Table {
    live: BTreeMap<String, Arc<Sandbox>>,
    charges: Charges,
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
        let sandbox = self.start_main(table).await?;
        table.live.insert(name.into(), sandbox.clone());
        Ok(sandbox)
    }

    async fn start_main(&self, table: &mut Table) -> Result<Arc<Sandbox>> {
        let (Bounds { target, wanted, folder, .. }, mut request) = (&self.bounds, request());
        if let Some(name) = &wanted.name {
            if budget_of(&target.config).is_some() {
                table.charges.settle(&target.environment(), name).await?;
            }
            request.run_id = named::run_id(&wanted.spec, &target.config, folder.as_deref());
        }
        let target = self.within_budget(table).await?;
        if let Some(name) = &wanted.name
            && let Some((environment, grant)) =
                named::resume(&target, name, &request.run_id).await?
        {
            return Ok(self.adopt(table, environment, grant, wanted.spec.env.clone()));
        }
        let environment = target.environment();
        let grant =
            wanted.acquire(&environment, &target.config, &request, Purpose::Command).await?;
        let sandbox = self.adopt(table, environment, grant, Variables::new());
        if folder.is_some()
            && let Err(error) = self.send_folder(&sandbox).await
        {
            _ = sandbox.environment.destroy(&sandbox.lease).await;
            return Err(error);
        }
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
            let name = format!("fork-{}", table.charges.count());
            for grant in patient.fork(&source.lease, &request(), 1).await? {
                let fork = this.adopt(table, environment.clone(), grant, source.variables.clone());
                table.live.insert(name.clone(), fork.clone());
                record.iter().try_for_each(|record| fork.workspace.inherit(record))?;
            }
            Ok(name)
        };
        tokio::spawn(forking).await?
    }

    fn adopt(
        &self,
        table: &mut Table,
        environment: Environment,
        grant: Grant,
        variables: Variables,
    ) -> Arc<Sandbox> {
        let Grant { lease, renew_in_ms, .. } = grant;
        table.charges.add(&lease.id);
        let _renewal = renew_in_ms.map(|ms| Renewal::start(environment.clone(), lease.clone(), ms));
        let workspace = Workspace::new(&environment, &lease, &sync::records_in(&self.bounds.state));
        Arc::new(Sandbox { environment, lease, workspace, variables, _renewal })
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
        let budget_nano_usd = self.budget_left(table).await?;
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

    async fn budget_left(&self, table: &Table) -> Result<Option<u64>> {
        let target = &self.bounds.target;
        let Some(budget) = budget_of(&target.config) else { return Ok(None) };
        table.charges.left_of(&target.environment(), budget).await.map(Some)
    }

    /// A bridge holds each lease to its own budget. This holds several to their sum.
    pub async fn hold_to_budget<Never>(&self) -> Never {
        loop {
            tokio::time::sleep(BUDGET_CHECK).await;
            let table = &mut *self.table.lock().await;
            if table.charges.count() > 1
                && !table.live.is_empty()
                && matches!(self.budget_left(table).await, Ok(Some(0)))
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
        let leaving = sandboxes
            .values()
            .map(|it| leave(&self.bounds, &it.environment, &it.lease, &it.workspace));
        for left in join_all(leaving).await {
            left.inspect_err(|error| print::remark("warning", format!("{error:#}"))).ok();
        }
    }
}

fn request() -> LeaseRequest {
    LeaseRequest { tenure: Tenure::Held, ..LeaseRequest::for_run("mcp") }
}
