//! The routes of the current protocol. Only this file spells a path.

use std::fmt::Display;

use bridge_wire::egress::Secret;
use bridge_wire::ids::{CommandId, Generation, LeaseId, SnapshotName};
use url::form_urlencoded::byte_serialize;

use crate::platform::Method;

#[derive(Clone, Debug)]
pub struct Route {
    pub method: Method,
    /// The path and query, after the protocol's prefix.
    pub path: String,
    /// The type of the request's body, if it has one.
    pub content_type: &'static str,
    /// For the bridge alone, with the start of a command.
    pub secrets: Vec<Secret>,
}

/// What can be done to one generation of a lease.
#[derive(Clone, Copy, Debug)]
pub enum LeaseAction {
    Resume,
    Renew,
    Keep,
    Fetched,
    Destroy,
    Withdraw,
    MakeDirectory,
    Sleep,
    Expose,
    Revoke(u16),
    ShowNetwork,
    ChangeNetwork,
}

/// What can be done to one command.
#[derive(Clone, Copy, Debug)]
pub enum CommandAction {
    Start,
    Status,
    Output,
    Stdin,
    Acknowledge,
    Control,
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
        let (method, end) = match action {
            LeaseAction::Resume => (Method::Post, "/resume"),
            LeaseAction::Renew => (Method::Post, "/renew"),
            LeaseAction::Keep => (Method::Post, "/keep"),
            LeaseAction::Fetched => (Method::Post, "/fetched"),
            LeaseAction::Destroy => (Method::Delete, ""),
            LeaseAction::Withdraw => (Method::Post, "/withdraw"),
            LeaseAction::MakeDirectory => (Method::Post, "/directories"),
            LeaseAction::Sleep => (Method::Post, "/sleep"),
            LeaseAction::Expose => (Method::Post, "/previews"),
            LeaseAction::Revoke(port) => (Method::Delete, &*format!("/previews/{port}")),
            LeaseAction::ShowNetwork => (Method::Get, "/network"),
            LeaseAction::ChangeNetwork => (Method::Post, "/network"),
        };
        Self::new(method, format!("/leases/{id}/{generation}{end}"))
    }

    pub fn command(
        id: &LeaseId,
        generation: &Generation,
        command: &CommandId,
        action: CommandAction,
    ) -> Self {
        let (method, end) = match action {
            CommandAction::Start => (Method::Put, ""),
            CommandAction::Status => (Method::Get, ""),
            CommandAction::Output => (Method::Get, "/output"),
            CommandAction::Stdin => (Method::Put, "/stdin"),
            CommandAction::Acknowledge => (Method::Post, "/ack"),
            CommandAction::Control => (Method::Post, "/control"),
        };
        let route = Self::new(method, format!("/leases/{id}/{generation}/commands/{command}{end}"));
        match action {
            CommandAction::Stdin => Self { content_type: "application/octet-stream", ..route },
            _ => route,
        }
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
        Self { method, path, content_type: "application/json", secrets: Vec::new() }
    }
}
