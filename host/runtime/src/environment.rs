//! The provider with one config: every WIT function as a method, under the host's time limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::command::MAX_TIMEOUT_MS;
use bridge_wire::frame::Stream;
use serde_json::Value;
use url::Url;

use crate::bindings::imports::types::Call;
use crate::bindings::*;
use crate::console::{Console, Event};
use crate::error::Result;
use crate::http::is_loopback;
use crate::observer::{Observer, Unobserved};
use crate::provider::{Authority, Provider};

/// What the real host allows a call, beyond the timeouts in its config.
const HOST_GRACE: Duration = Duration::from_secs(30);
const PROBE_LIMIT: Duration = Duration::from_secs(120);
pub(crate) const RESUME_LIMIT: Duration = Duration::from_secs(60);
/// How long a person waits for a call that saves, copies or restores all of a sandbox's files.
pub const SLOW_CALL: Duration = Duration::from_secs(30 * 60);

/// Whom calls are for.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub company_id: Option<String>,
    pub environment_id: String,
    pub issue_id: Option<String>,
    /// See WIT's `call.state-folder`.
    pub state_folder: Option<String>,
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
    config: String,
    pub scope: Scope,
    /// Read here, not asked of the component, which it confines.
    url: Option<Url>,
    command_timeout: Duration,
    request_timeout: Duration,
    limit: Option<Duration>,
    closing: Option<u32>,
    pub(crate) is_for_person: bool,
    state_folder: Option<PathBuf>,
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
            $(let $resource = $crate::engine::retyped(live.store.data_mut().table.push($resource)?);)?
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
            url: url.and_then(|url| Url::parse(url).ok()),
            command_timeout: time("timeoutMs", 300_000),
            request_timeout: time("bridgeRequestTimeoutMs", 30_000),
            limit: None,
            closing: None,
            is_for_person: false,
            state_folder: None,
            observer: Arc::new(Unobserved),
        }
    }

    pub fn observed_by(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// For one attempt to save a lease's work and end it: see WIT's `call.closing`.
    pub fn for_closing(&self) -> Self {
        Self { closing: Some(fastrand::u32(..)), ..self.clone() }
    }

    /// Gives every call this long, in place of what the real host would.
    pub fn limited_to(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Waits as a person would, and not as the real host: [`SLOW_CALL`] for a copy of a sandbox's
    /// files, and up to a day for a reader of output. The plugin doesn't count that reader's time.
    pub fn for_a_person(self) -> Self {
        Self { is_for_person: true, ..self }
    }

    /// Names the folder on this machine for the records of syncs, and for saved work.
    pub fn with_state_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_folder: Some(folder.into()), ..self }
    }

    pub fn state_folder(&self) -> Option<&Path> {
        self.state_folder.as_deref()
    }

    /// The config's `timeoutMs`.
    pub fn command_timeout(&self) -> Duration {
        self.command_timeout
    }

    pub fn is_on_loopback(&self) -> bool {
        self.url.as_ref().is_some_and(is_loopback)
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
        let stall = Duration::from_millis(if self.is_for_person { MAX_TIMEOUT_MS } else { 0 });
        let Scope { company_id, environment_id, issue_id, state_folder } = self.scope.clone();
        let budget_ms = (limit - 2 * margin).as_millis() as u64;
        let config = self.config.clone();
        let call = Call {
            config,
            company_id,
            environment_id,
            issue_id,
            state_folder,
            closing: self.closing,
            budget_ms,
        };
        (
            call,
            Authority {
                origin: self.url.as_ref().map(Url::origin),
                deadline: (limit - margin).saturating_add(stall),
                observer: self.observer.clone(),
                runs_command: false,
            },
        )
    }

    pub(crate) fn usual_limit(&self) -> Duration {
        self.command_timeout.max(self.request_timeout) + HOST_GRACE
    }

    pub(crate) fn slow_limit(&self) -> Duration {
        if self.is_for_person { SLOW_CALL } else { self.usual_limit() }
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

    /// Types at a detached command's terminal, and gives how many bytes it has been sent in all.
    pub async fn send_keys(
        &self,
        lease: &Lease,
        id: &str,
        offset: u64,
        keys: &[u8],
    ) -> Result<u64> {
        Ok(invoke!(self, RESUME_LIMIT, commands.call_send_keys(lease, id, offset, keys))?)
    }

    pub async fn signal(&self, lease: &Lease, id: &str, control: &Control) -> Result<()> {
        Ok(invoke!(self, RESUME_LIMIT, commands.call_signal(lease, id, control))?)
    }

    /// Executes a command with all of its input, and collects all of its output.
    pub async fn output(&self, lease: &Lease, command: &Command, stdin: &[u8]) -> Result<Output> {
        let (console, mut peer) = Console::with_input(stdin.to_vec());
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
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
