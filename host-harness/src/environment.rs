//! The provider with one config: every WIT function as a method, under the host's time limits.

use std::sync::Arc;
use std::time::Duration;

use bridge_wire::command::MAX_TIMEOUT_MS;
use bridge_wire::frame::Stream;
use serde_json::Value;
use url::{Origin, Url};

use crate::bindings::imports::types::Call;
use crate::bindings::*;
use crate::console::{Console, Event};
use crate::error::Result;
use crate::observer::{Observer, Unobserved};
use crate::provider::{Authority, Provider};

/// What the real host allows a call, beyond the timeouts in its config.
const HOST_GRACE: Duration = Duration::from_secs(30);
const PROBE_LIMIT: Duration = Duration::from_secs(120);
pub(crate) const RESUME_LIMIT: Duration = Duration::from_secs(60);

/// Whom calls are for.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub company_id: Option<String>,
    pub environment_id: String,
    pub issue_id: Option<String>,
}

/// A command's whole output.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub status: Status,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Clone)]
pub struct Environment {
    pub(crate) provider: Provider,
    pub(crate) config: String,
    scope: Scope,
    /// Read here, not asked of the component, which it confines.
    origin: Option<Origin>,
    command_timeout: Duration,
    request_timeout: Duration,
    limit: Option<Duration>,
    reader_may_stall: bool,
    pub(crate) observer: Arc<dyn Observer>,
}

/// Calls `$interface.$function(call, $arguments…)` on a new instance. Resources, after the `;`, are
/// moved into its store and passed last.
macro_rules! invoke {
    ($self:ident, $limit:expr, $interface:ident.$function:ident($($argument:expr),* $(; $resource:ident $(, $after:expr)?)?)) => {{
        #[allow(unused_mut)]
        let (call, mut authority) = $self.terms($limit);
        // A console or a transfer is what keeps a call waiting on a command.
        $(let _ = &$resource; authority.runs_command = true;)?
        let result = $self.provider.call(authority, |mut live| async move {
            $(let $resource = $crate::runtime::retyped(live.store.data_mut().table.push($resource)?);)?
            $crate::provider::interface!(live, $interface).$function(&mut live.store, &call $(, $argument)* $(, $resource $(, $after)?)?).await
        }).await;
        $self.observer.called(&stringify!($function)["call_".len()..], &($($argument),*), &result);
        result?
    }};
}
pub(crate) use invoke;

impl Environment {
    /// `config` has its secrets' values in it, not references.
    pub fn new(provider: &Provider, config: &Value, scope: Scope) -> Self {
        let url = config["bridgeBaseUrl"]
            .as_str()
            .map(|url| url.trim_matches(|c: char| !c.is_ascii_graphic()));
        let time = |key: &str, default| {
            let typed = || config[key].as_str()?.trim().parse().ok();
            Duration::from_millis(
                config[key].as_u64().or_else(typed).unwrap_or(default).min(MAX_TIMEOUT_MS),
            )
        };
        Self {
            provider: provider.clone(),
            config: config.to_string(),
            scope,
            origin: url.and_then(|url| Url::parse(url).ok()).map(|url| url.origin()),
            command_timeout: time("timeoutMs", 300_000),
            request_timeout: time("bridgeRequestTimeoutMs", 30_000),
            limit: None,
            reader_may_stall: false,
            observer: Arc::new(Unobserved),
        }
    }

    pub fn observed_by(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Gives every call this long, in place of what the real host would.
    pub fn limited_to(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Lets a call outlast its limit by up to a day, for output that a person may be slow to read.
    /// The plugin doesn't count the time that it waits for its reader.
    pub fn with_slow_reader(self) -> Self {
        Self { reader_may_stall: true, ..self }
    }

    pub(crate) fn for_company(mut self, id: &str) -> Self {
        self.scope.company_id = Some(id.into());
        self
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Tells the observer, as the plugin would.
    pub fn log(&self, severity: Severity, message: &str) {
        self.observer.log(severity, message);
    }

    /// The plugin is told to finish a little before it is stopped, and that a little before the
    /// host gives up, so that the best-informed of the three gets to explain.
    pub(crate) fn terms(&self, host_limit: Duration) -> (Call, Authority) {
        let limit = self.limit.unwrap_or(host_limit);
        let margin = (limit / 8).min(Duration::from_secs(2));
        let stall = Duration::from_millis(if self.reader_may_stall { MAX_TIMEOUT_MS } else { 0 });
        let Scope { company_id, environment_id, issue_id } = self.scope.clone();
        let budget_ms = (limit - 2 * margin).as_millis() as u64;
        let call =
            Call { config: self.config.clone(), company_id, environment_id, issue_id, budget_ms };
        (
            call,
            Authority {
                origin: self.origin.clone(),
                deadline: (limit - margin).saturating_add(stall),
                observer: self.observer.clone(),
                runs_command: false,
            },
        )
    }

    pub(crate) fn usual_limit(&self) -> Duration {
        self.command_timeout.max(self.request_timeout) + HOST_GRACE
    }

    pub(crate) fn limit_of(&self, command: &Command) -> Duration {
        let own = command.timeout_ms.map(|ms| Duration::from_millis(ms.min(MAX_TIMEOUT_MS)));
        own.unwrap_or(self.command_timeout) + HOST_GRACE
    }

    pub async fn probe(&self) -> Result<ProbeReport> {
        Ok(invoke!(self, PROBE_LIMIT, diagnosis.call_probe()))
    }

    pub async fn describe(&self) -> Result<Bridge> {
        Ok(invoke!(self, PROBE_LIMIT, diagnosis.call_describe())?)
    }

    pub async fn refuses_strangers(&self) -> Result<bool> {
        Ok(invoke!(self, PROBE_LIMIT, diagnosis.call_refuses_strangers())?)
    }

    /// A held lease needs a [`Renewal`](crate::Renewal) if it is to last.
    pub async fn acquire(&self, request: &LeaseRequest) -> Result<Grant> {
        Ok(invoke!(self, self.usual_limit(), leases.call_acquire(request))?)
    }

    pub async fn resume(&self, lease: &Lease, tenure: Tenure) -> Result<Grant> {
        Ok(invoke!(self, RESUME_LIMIT, leases.call_resume(lease, tenure))?)
    }

    /// Gives the milliseconds until the next renewal; none if the lease is not held.
    pub async fn renew(&self, lease: &Lease) -> Result<Option<u64>> {
        Ok(invoke!(self, RESUME_LIMIT, leases.call_renew(lease))?)
    }

    pub async fn release(&self, lease: &Lease, cancel_active_work: bool) -> Result<Ending> {
        Ok(invoke!(self, self.usual_limit(), leases.call_release(lease, cancel_active_work))?)
    }

    pub async fn destroy(&self, lease: &Lease) -> Result<Ending> {
        Ok(invoke!(self, self.usual_limit(), leases.call_destroy(lease))?)
    }

    pub async fn realize_workspace(&self, lease: &Lease, fallback: Option<&str>) -> Result<String> {
        Ok(invoke!(self, self.usual_limit(), leases.call_realize_workspace(lease, fallback))?)
    }

    pub async fn list(&self, after: Option<&str>, limit: u32, include_ended: bool) -> Result<Page> {
        Ok(invoke!(self, RESUME_LIMIT, register.call_list_leases(after, limit, include_ended))?)
    }

    pub async fn show(&self, id: &str) -> Result<Entry> {
        Ok(invoke!(self, RESUME_LIMIT, register.call_show(id))?)
    }

    pub async fn find(&self, id: &str) -> Result<Lease> {
        Ok(invoke!(self, RESUME_LIMIT, register.call_find(id))?)
    }

    pub async fn collect(&self, idle_ms: u64, destroy: bool) -> Result<Vec<Entry>> {
        Ok(invoke!(self, self.usual_limit(), register.call_collect(idle_ms, destroy))?)
    }

    /// Read the console's [`Peer`](crate::Peer) meanwhile, or the command blocks.
    pub async fn execute(
        &self,
        lease: &Lease,
        command: &Command,
        console: Console,
    ) -> Result<Status> {
        Ok(invoke!(self, self.limit_of(command), commands.call_execute(lease, command; console))?)
    }

    pub async fn start(&self, lease: &Lease, id: &str, command: &Command) -> Result<()> {
        Ok(invoke!(self, RESUME_LIMIT, commands.call_start(lease, id, command))?)
    }

    pub async fn attach(
        &self,
        lease: &Lease,
        id: &str,
        offset: u64,
        console: Console,
    ) -> Result<Status> {
        let longest = Duration::from_millis(MAX_TIMEOUT_MS) + HOST_GRACE;
        Ok(invoke!(self, longest, commands.call_attach(lease, id, offset; console))?)
    }

    pub async fn signal(&self, lease: &Lease, id: &str, control: &Control) -> Result<()> {
        Ok(invoke!(self, RESUME_LIMIT, commands.call_signal(lease, id, control))?)
    }

    /// Executes a command with all of its input, and collects all of its output.
    pub async fn output(&self, lease: &Lease, command: &Command, stdin: &[u8]) -> Result<Output> {
        let (console, mut peer) = Console::with_input(stdin.to_vec());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let collect = async {
            while let Some(event) = peer.events.recv().await {
                match event {
                    Event::Output(Stream::Stdout, bytes) => stdout.extend_from_slice(&bytes),
                    Event::Output(Stream::Stderr, bytes) => stderr.extend_from_slice(&bytes),
                    Event::Started | Event::Gap(_) => {}
                }
            }
        };
        let (status, ()) = tokio::join!(self.execute(lease, command, console), collect);
        Ok(Output { status: status?, stdout, stderr })
    }
}
