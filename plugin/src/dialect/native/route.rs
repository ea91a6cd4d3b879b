//! The routes of the current protocol, each with what is sent to it. Only this file spells a path.

use std::fmt::Display;
use std::rc::Rc;

use bridge_wire::egress::Secret;
use bridge_wire::history::Log;
use bridge_wire::ids::{CommandId, Generation, LeaseId, SnapshotName};
use serde::Serialize;
use url::form_urlencoded::byte_serialize;

use crate::platform::Method;

/// It has no `Debug`, since its body may hold secrets.
#[derive(Clone)]
pub struct Route {
    pub method: Method,
    /// The path and query, after the protocol's prefix.
    pub path: String,
    pub body: Rc<Vec<u8>>,
    /// The type of the body, unless that is empty.
    pub content_type: &'static str,
    /// For the bridge alone, with the start of a command.
    pub secrets: Vec<Secret>,
}

/// What can be done to one generation of a lease: a method, and how the path ends.
pub struct LeaseAction(Method, &'static str);

impl LeaseAction {
    pub const RESUME: Self = Self(Method::Post, "/resume");
    pub const RENEW: Self = Self(Method::Post, "/renew");
    pub const KEEP: Self = Self(Method::Post, "/keep");
    pub const FETCHED: Self = Self(Method::Post, "/fetched");
    pub const DESTROY: Self = Self(Method::Delete, "");
    pub const WITHDRAW: Self = Self(Method::Post, "/withdraw");
    pub const MAKE_DIRECTORY: Self = Self(Method::Post, "/directories");
    pub const DISCARD_HISTORY: Self = Self(Method::Delete, "/history");
    pub const SLEEP: Self = Self(Method::Post, "/sleep");
    pub const EXPOSE: Self = Self(Method::Post, "/previews");
    pub const OPEN_INGRESS: Self = Self(Method::Post, "/ingress");
    pub const SHOW_NETWORK: Self = Self(Method::Get, "/network");
    pub const CHANGE_NETWORK: Self = Self(Method::Post, "/network");
}

/// The same for one command.
#[derive(PartialEq, Eq)]
pub struct CommandAction(Method, &'static str);

impl CommandAction {
    pub const START: Self = Self(Method::Put, "");
    pub const STATUS: Self = Self(Method::Get, "");
    pub const OUTPUT: Self = Self(Method::Get, "/output");
    pub const STDIN: Self = Self(Method::Put, "/stdin");
    pub const ACKNOWLEDGE: Self = Self(Method::Post, "/ack");
    pub const CONTROL: Self = Self(Method::Post, "/control");
}

impl Route {
    pub fn health() -> Self {
        Self::new(Method::Get, "/health".into())
    }

    pub fn list() -> Self {
        Self::new(Method::Get, "/leases".into())
    }

    pub fn show(id: &LeaseId) -> Self {
        Self::new(Method::Get, format!("/leases/{id}"))
    }

    pub fn acquire(id: &LeaseId) -> Self {
        Self { method: Method::Put, ..Self::show(id) }
    }

    pub fn chains(id: &LeaseId) -> Self {
        Self::new(Method::Get, format!("/leases/{id}/history"))
    }

    pub fn log(id: &LeaseId, chain: u64, log: Log) -> Self {
        Self::new(Method::Get, format!("/leases/{id}/history/{chain}/{}", log.name()))
    }

    pub fn usage() -> Self {
        Self::new(Method::Get, "/usage".into())
    }

    pub fn snapshots(company: Option<&str>) -> Self {
        Self::new(Method::Get, "/snapshots".into()).of_company(company)
    }

    pub fn snapshot(method: Method, name: &SnapshotName, company: Option<&str>) -> Self {
        Self::new(method, format!("/snapshots/{name}")).of_company(company)
    }

    fn of_company(self, company: Option<&str>) -> Self {
        let escape =
            |id: &str| byte_serialize(id.as_bytes()).collect::<String>().replace('+', "%20");
        self.with_optional("company", company.map(escape))
    }

    pub fn lease(id: &LeaseId, generation: &Generation, action: LeaseAction) -> Self {
        let LeaseAction(method, end) = action;
        Self::new(method, format!("/leases/{id}/{generation}{end}"))
    }

    pub fn revoke(id: &LeaseId, generation: &Generation, port: u16) -> Self {
        Self::new(Method::Delete, format!("/leases/{id}/{generation}/previews/{port}"))
    }

    pub fn command(
        id: &LeaseId,
        generation: &Generation,
        command: &CommandId,
        action: &CommandAction,
    ) -> Self {
        let CommandAction(method, end) = *action;
        Self::new(method, format!("/leases/{id}/{generation}/commands/{command}{end}"))
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("wire messages are plain data");
        Self { body: body.into(), content_type: "application/json", ..self }
    }

    pub fn bytes(self, body: Rc<Vec<u8>>) -> Self {
        Self { body, content_type: "application/octet-stream", ..self }
    }

    /// Adds to the query. Every value is a number, a flag or an id, so none needs escaping.
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        let joint = if self.path.contains('?') { '&' } else { '?' };
        self.path += &format!("{joint}{name}={value}");
        self
    }

    pub fn with_optional(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |route, value| route.with(name, value))
    }

    fn new(method: Method, path: String) -> Self {
        Self { method, path, body: Rc::default(), content_type: "", secrets: Vec::new() }
    }
}
