//! Asks whether one connection's tunnel or request may go, and notices when it no longer may.

use std::sync::{Arc, Mutex, PoisonError};

use bridge_wire::egress::{Outbound, Verdict, canonical_host};
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue};
use tokio::sync::watch;

use crate::refusal::Refusal;

pub type Ask = Arc<dyn Fn(Outbound) -> BoxFuture<'static, Verdict> + Send + Sync>;

/// Where a tunnel or a request is going.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// Whether the proxy itself speaks TLS to it.
    pub secure: bool,
}

impl Target {
    /// A host with no canonical form is kept as it is, for the verdict to refuse.
    pub fn new(host: &str, port: u16, secure: bool) -> Self {
        Self { host: canonical_host(host).unwrap_or_else(|| host.to_owned()), port, secure }
    }

    fn outbound(&self, headers: Vec<(String, String)>) -> Outbound {
        Outbound { host: self.host.clone(), port: self.port, secure: self.secure, headers }
    }
}

/// Leave to go to a target.
#[derive(Clone, PartialEq)]
pub struct Permit {
    pub target: Target,
    pub decrypts: bool,
    pub may_be_private: bool,
}

pub struct Gate {
    ask: Ask,
    /// How many times the policy has been narrowed.
    narrowings: watch::Receiver<u64>,
    latest: Mutex<Option<Permit>>,
}

impl Gate {
    pub fn new(ask: Ask, narrowings: watch::Receiver<u64>) -> Self {
        Self { ask, narrowings, latest: Mutex::default() }
    }

    /// Puts into `headers` the secrets that are due.
    pub async fn pass(&self, target: Target, headers: &mut HeaderMap) -> Result<Permit, Refusal> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let verdict = loop {
            let before = *self.narrowings.borrow();
            let pairs = headers.iter().map(|(name, value)| (name.to_string(), text(value)));
            let outbound = target.outbound(pairs.collect());
            let verdict = (self.ask)(outbound).await;
            // Otherwise the verdict may be from before a narrowing that `revoked` has dealt with.
            if before == *self.narrowings.borrow() {
                break verdict;
            }
        };
        let (given, decrypts, may_be_private) = match verdict {
            Verdict::Blocked { message } => return Err(Refusal::blocked(message)),
            Verdict::Allowed { headers, decrypts, may_be_private } => {
                (headers, decrypts, may_be_private)
            }
        };
        for ((_, value), (_, given)) in headers.iter_mut().zip(given) {
            // What has not changed keeps its bytes, which need not be UTF-8.
            if String::from_utf8_lossy(value.as_bytes()) != given {
                *value = HeaderValue::try_from(given)
                    .map_err(|_| Refusal::malformed("can't put that secret into a header"))?;
            }
        }
        let permit = Permit { target, decrypts, may_be_private };
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(permit.clone());
        Ok(permit)
    }

    /// Ends when the latest permit would no longer be given. Poll it in the task that calls `pass`.
    pub async fn revoked(&self) {
        let mut narrowings = self.narrowings.clone();
        while narrowings.changed().await.is_ok() {
            let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let Some(permit) = latest else { continue };
            match (self.ask)(permit.target.outbound(Vec::new())).await {
                Verdict::Allowed { may_be_private, .. }
                    if may_be_private || !permit.may_be_private => {}
                _ => return,
            }
        }
    }
}
