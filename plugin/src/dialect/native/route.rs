//! The routes of the current protocol. Only this file spells a path.

use std::fmt::Display;

use bridge_wire::ids::{CommandId, Generation, LeaseId};

use crate::platform::Method;

#[derive(Clone, Debug)]
pub struct Route {
    pub method: Method,
    /// The path and query, after the protocol's prefix.
    pub path: String,
    /// The type of the request's body, if it has one.
    pub content_type: &'static str,
}

/// What can be done to one generation of a lease.
#[derive(Clone, Copy, Debug)]
pub enum LeaseAction {
    Resume,
    Renew,
    Keep,
    Destroy,
    MakeDirectory,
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

    pub fn lease(id: &LeaseId, generation: &Generation, action: LeaseAction) -> Self {
        let (method, end) = match action {
            LeaseAction::Resume => (Method::Post, "/resume"),
            LeaseAction::Renew => (Method::Post, "/renew"),
            LeaseAction::Keep => (Method::Post, "/keep"),
            LeaseAction::Destroy => (Method::Delete, ""),
            LeaseAction::MakeDirectory => (Method::Post, "/directories"),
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
        Self { method, path, content_type: "application/json" }
    }
}
