//! The rules as they are now, what they say of each destination, and the count of what was asked.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bridge_runner::lock;
use bridge_wire::egress::gateway::{GATEWAY, Rules};
use bridge_wire::egress::{Egress, NetworkReport, Verdict};
use http::{HeaderMap, HeaderValue};
use tokio::sync::watch;

use crate::authority::Authority;
use crate::names::{self, Names};
use crate::permit::{Permit, Target};
use crate::refusal::Refusal;
use crate::route::Route;

pub struct Gate {
    pub route: Route,
    pub names: Mutex<Names>,
    rules: watch::Sender<Arc<Rules>>,
    authority: Mutex<Option<Arc<Authority>>>,
    counts: Mutex<NetworkReport>,
}

impl Gate {
    pub fn new(route: Route) -> Self {
        Self {
            route,
            names: Mutex::default(),
            rules: watch::Sender::default(),
            authority: Mutex::default(),
            counts: Mutex::new(NetworkReport::new(Egress::default())),
        }
    }

    pub fn enforce(&self, rules: Rules, authority: Option<Authority>) -> NetworkReport {
        self.adopt(authority);
        if *self.rules() != rules {
            self.rules.send_replace(Arc::new(rules));
        }
        std::mem::replace(&mut lock(&self.counts), NetworkReport::new(Egress::default()))
    }

    /// Keeps the present authority if it has the same key, and so the certificates that it issued.
    fn adopt(&self, authority: Option<Authority>) {
        let mut present = lock(&self.authority);
        let kept = |new: &Authority| present.clone().filter(|old| old.has_key_of(new));
        *present = authority.map(|new| kept(&new).unwrap_or_else(|| Arc::new(new)));
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    pub fn authority(&self) -> Option<Arc<Authority>> {
        lock(&self.authority).clone()
    }

    /// What the sandbox means by an address. One that a name has led to is also itself, so the
    /// meaning that is allowed counts.
    pub fn target(&self, to: SocketAddr) -> Target {
        let port = to.port();
        if to.ip() == GATEWAY {
            let listed = self.rules().egress.loopback_hosts();
            let named = listed.iter().find(|it| it.covers(it.host(), port));
            let host = named.map_or("localhost", |it| it.host()).into();
            return Target { host, port, address: None };
        }
        let address = Some(to.ip()).filter(|it| !names::is_stand_in(*it));
        let host = if to.is_ipv6() { format!("[{}]", to.ip()) } else { to.ip().to_string() };
        let bare = Target { host, port, address: Some(to.ip()) };
        let Some(host) = lock(&self.names).name_of(to.ip()) else { return bare };
        let named = Target { host, port, address };
        let prefers_bare = address.is_some()
            && (self.rules().egress.names(&bare.host) || self.permit(&named).is_err());
        if prefers_bare && self.permit(&bare).is_ok() { bare } else { named }
    }

    pub fn permit(&self, target: &Target) -> Result<Permit, Refusal> {
        let rules = self.rules();
        match rules.decide(&target.outbound(false, Vec::new())) {
            Verdict::Blocked { message } => Err(Refusal::blocked(message)),
            Verdict::Allowed { decrypts, may_be_private, .. } => {
                Ok(Permit { target: target.clone(), decrypts, may_be_private, rules })
            }
        }
    }

    /// Decides about one request, counts it, and puts into `headers` the secrets that are due.
    /// `authority` is where HTTP/2 names the host.
    pub fn pass(
        &self,
        target: &Target,
        secure: bool,
        authority: Option<&str>,
        headers: &mut HeaderMap,
    ) -> Result<(), Refusal> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let pairs = headers.iter().map(|(name, value)| (name.to_string(), text(value)));
        let pairs = pairs.chain(authority.map(|host| ("host".into(), host.into())));
        let verdict = self.rules().decide(&target.outbound(secure, pairs.collect()));
        self.count(target, matches!(verdict, Verdict::Allowed { .. }));
        let given = match verdict {
            Verdict::Blocked { message } => return Err(Refusal::blocked(message)),
            Verdict::Allowed { headers, .. } => headers,
        };
        for ((_, value), (_, given)) in headers.iter_mut().zip(given) {
            // What has not changed keeps its bytes, which need not be UTF-8.
            if String::from_utf8_lossy(value.as_bytes()) != given {
                *value = HeaderValue::try_from(given)
                    .map_err(|_| Refusal::malformed("can't put that secret into a header"))?;
                value.set_sensitive(true);
            }
        }
        Ok(())
    }

    pub fn count(&self, target: &Target, allowed: bool) {
        lock(&self.counts).count(&target.host, target.port, allowed);
    }

    /// Resolves once the rules would no longer let `permit` lead to each of these addresses.
    pub async fn revoked(&self, permit: &Permit, addresses: &[SocketAddr]) {
        let mut rules = self.rules.subscribe();
        let stands = || {
            let admits_all = |now: Permit| addresses.iter().all(|it| now.admits(it.ip()));
            Arc::ptr_eq(&permit.rules, &self.rules())
                || self.permit(&permit.target).is_ok_and(admits_all)
        };
        while stands() && rules.changed().await.is_ok() {}
    }
}
