//! The loaded component, and the fresh instance that each call gets.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::Origin;
use wasmtime::component::{Component, Instance, InstancePre};
use wasmtime::{Engine, Store};

use crate::bindings::{Finding, Lease, Validation};
use crate::engine::{self, State, Ticker};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Gate, Pool};
use crate::observer::{Observer, Unobserved};

/// Inside the 30 s that the host allows for validation.
const OFFLINE_DEADLINE: Duration = Duration::from_secs(25);
/// The most calls that may be under way at once.
const CALLS: usize = 1024;
/// Fewer than [`CALLS`], so that a lease full of commands can still be renewed and released.
const COMMANDS: usize = 960;
/// How long a call waits for its turn, which lets a burst of short commands through.
const QUEUE_TIME: Duration = Duration::from_secs(5);

/// The component, compiled and linked once. Clones share it and its connections.
#[derive(Clone)]
pub struct Provider(Arc<Loaded>);

struct Loaded {
    pre: InstancePre<State>,
    pool: Arc<Pool>,
    ticker: Ticker,
    calls: Semaphore,
    commands: Semaphore,
}

/// What one call may do.
pub(crate) struct Authority {
    pub origin: Option<Origin>,
    pub deadline: Duration,
    pub observer: Arc<dyn Observer>,
    pub runs_command: bool,
}

/// One call's instance.
pub(crate) struct Instantiated {
    pub store: Store<State>,
    pub instance: Instance,
    pub pre: InstancePre<State>,
}

/// Looks up the one exported interface that a call needs, which is quicker than looking up all.
macro_rules! interface {
    ($live:ident, $name:ident) => {
        $crate::bindings::exports::$name::GuestIndices::new(&$live.pre)?
            .load(&mut $live.store, &$live.instance)?
    };
}
pub(crate) use interface;

impl Provider {
    /// The built-in component, as WebAssembly.
    pub const WASM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin.wasm"));

    /// The built-in component, which was compiled to machine code with this library.
    pub fn builtin() -> Result<Self> {
        Self::load("the built-in component", engine::builtin::load)
    }

    /// Another component, which is compiled now.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::load(&path.display().to_string(), || {
            Component::from_binary(&Engine::new(&engine::config())?, &std::fs::read(path)?)
        })
        .map_err(|error| {
            error.with_hint("give a WebAssembly component of the `provider` world in wit/")
        })
    }

    fn load(name: &str, component: impl FnOnce() -> wasmtime::Result<Component>) -> Result<Self> {
        let load = || -> wasmtime::Result<_> {
            let pre = engine::link(&component()?)?;
            Ok(Loaded {
                ticker: Ticker::start(pre.engine())?,
                pre,
                pool: Arc::default(),
                calls: Semaphore::new(CALLS),
                commands: Semaphore::new(COMMANDS),
            })
        };
        load().map(|loaded| Self(Arc::new(loaded))).map_err(|error| {
            let cause = error.root_cause().to_string();
            let cause = cause.lines().next().unwrap_or_default();
            broken("component_invalid", format!("{name} can't be loaded: {cause}"))
        })
    }

    /// The manifest, as the component gives it.
    pub async fn manifest(&self) -> Result<Value> {
        let text = self
            .call(offline(), async |mut live| {
                interface!(live, configuration).call_manifest(&mut live.store).await
            })
            .await?;
        serde_json::from_str(&text).map_err(|error| {
            broken("component_invalid", format!("the manifest is not JSON: {error}"))
        })
    }

    /// Checks the text of a config.
    pub async fn validate_config(&self, config: &str) -> Result<Validation> {
        self.call(offline(), async |mut live| {
            interface!(live, configuration)
                .call_validate_config(&mut live.store, &config.to_owned())
                .await
        })
        .await
    }

    /// The normalised form of a config and its warnings, or all of its errors as one.
    pub async fn normalize(&self, config: &str) -> Result<(Value, Vec<Finding>)> {
        let Validation { errors, warnings, normalized } = self.validate_config(config).await?;
        match normalized.and_then(|text| serde_json::from_str(&text).ok()).filter(Value::is_object)
        {
            Some(normalized) => Ok((normalized, warnings)),
            None => {
                let messages: Vec<_> =
                    errors.into_iter().chain(warnings).map(|finding| finding.message).collect();
                Err(Error::new(ErrorKind::InvalidConfig, "invalid_config", messages.join("\n")))
            }
        }
    }

    /// A name for the hold that renewing `lease` extends; none if there is nothing to renew.
    pub async fn holder(&self, lease: &Lease) -> Result<Option<String>> {
        self.call(offline(), |mut live| async move {
            interface!(live, leases).call_holder(&mut live.store, lease).await
        })
        .await
    }

    /// The config keys that the manifest declares as `secret-ref`, found as the host finds them.
    pub async fn secret_keys(&self) -> Result<Vec<String>> {
        let manifest = self.manifest().await?;
        let properties = manifest["environmentDrivers"][0]["configSchema"]["properties"]
            .as_object()
            .into_iter()
            .flatten();
        Ok(properties
            .filter(|(_, schema)| schema["format"] == "secret-ref")
            .map(|(key, _)| key.clone())
            .collect())
    }

    /// Runs `body` on a new instance, whose memory no other call ever sees.
    pub(crate) async fn call<T, F>(
        &self,
        authority: Authority,
        body: impl FnOnce(Instantiated) -> F,
    ) -> Result<T>
    where
        F: Future<Output = wasmtime::Result<T>>,
    {
        let Loaded { pre, pool, ticker, calls, commands } = &*self.0;
        let Authority { origin, deadline, observer, runs_command } = authority;
        let _command_slot =
            if runs_command { Some(slot(commands, "commands").await?) } else { None };
        let _slot = slot(calls, "calls").await?;
        let _ticking = ticker.running();
        let run = async {
            let mut store =
                State::store(pre.engine(), Gate { pool: pool.clone(), origin }, observer);
            let instance = pre.instantiate_async(&mut store).await?;
            body(Instantiated { store, instance, pre: pre.clone() }).await
        };
        match tokio::time::timeout(deadline, run).await {
            Ok(result) => result.map_err(crashed),
            Err(_) => Err(broken(
                "deadline",
                format!(
                    "the plugin did not finish within {:.1} s, and what it had done by then is not known",
                    deadline.as_secs_f64()
                ),
            )),
        }
    }
}

async fn slot<'a>(slots: &'a Semaphore, what: &str) -> Result<SemaphorePermit<'a>> {
    let permit = tokio::time::timeout(QUEUE_TIME, slots.acquire()).await;
    permit.ok().and_then(|permit| permit.ok()).ok_or_else(|| {
        Error::new(
            ErrorKind::AtCapacity,
            "too_many_calls",
            format!("too many {what} are under way, and this one was not started"),
        )
        .with_hint("wait for some to finish")
    })
}

pub(crate) fn offline() -> Authority {
    Authority {
        origin: None,
        deadline: OFFLINE_DEADLINE,
        observer: Arc::new(Unobserved),
        runs_command: false,
    }
}

fn broken(code: &str, message: String) -> Error {
    Error::new(ErrorKind::Component, code, message)
}

fn crashed(error: wasmtime::Error) -> Error {
    let cause = error.root_cause().to_string();
    if cause.contains("growing memory") {
        let message = format!(
            "the plugin asked for more than the {} MiB of memory that a call may have",
            engine::MEMORY_BYTES >> 20
        );
        return broken("out_of_memory", message);
    }
    if cause.starts_with("no exported instance") {
        let message = format!("the component is of another version than this host: {cause}");
        return broken("component_invalid", message)
            .with_hint("build it again from this version's wit/, or use the built-in one");
    }
    broken("trap", format!("the plugin failed: {cause}"))
}
