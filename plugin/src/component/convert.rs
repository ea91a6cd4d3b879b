//! Between the generated WIT types and the provider's own.

use bridge_wire::command::{Control, TerminalSize};

use super::bindings::evermore::sandbox_provider::{live, types};
use super::bindings::exports::evermore::sandbox_provider::{commands, configuration, diagnosis};
use crate::config::Finding;
use crate::error::{Error, Kind};
use crate::platform::Severity;
use crate::types::command::{Command, Status};
use crate::types::description::Description;
use crate::types::lease::Lease;

/// The word that stands for a case of an enum on the wire.
pub fn name_of(case: impl serde::Serialize) -> String {
    serde_json::json!(case).as_str().unwrap_or_default().into()
}

impl From<Error> for types::Problem {
    fn from(Error { code, message, hint, .. }: Error) -> Self {
        Self { code, message, hint }
    }
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        let case = match error.kind {
            Kind::InvalidConfig => Self::InvalidConfig,
            Kind::InvalidRequest => Self::InvalidRequest,
            Kind::Unauthorized => Self::Unauthorized,
            Kind::Unreachable => Self::Unreachable,
            Kind::LeaseLost => Self::LeaseLost,
            Kind::Unsupported => Self::Unsupported,
            Kind::AtCapacity => Self::AtCapacity,
            Kind::OutcomeUnknown => Self::OutcomeUnknown,
            Kind::Other => Self::Other,
        };
        case(error.into())
    }
}

impl From<Severity> for types::Severity {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Info,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Error,
        }
    }
}

impl From<Finding> for configuration::Finding {
    fn from(Finding { key, message }: Finding) -> Self {
        Self { key, message }
    }
}

impl From<Description> for diagnosis::Bridge {
    fn from(Description { kind, version, capabilities, limitations }: Description) -> Self {
        Self {
            kind,
            version,
            capabilities,
            limitations: limitations.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<Lease> for types::Lease {
    fn from(lease: Lease) -> Self {
        Self { id: lease.id.to_string(), metadata: lease.metadata() }
    }
}

fn size(live::TerminalSize { columns, rows }: live::TerminalSize) -> TerminalSize {
    TerminalSize { columns, rows }
}

impl From<live::Control> for Control {
    fn from(control: live::Control) -> Self {
        match control {
            live::Control::Cancel => Self::Cancel,
            live::Control::Signal(signal) => Self::Signal { signal },
            live::Control::Resize(to) => Self::Resize(size(to)),
            live::Control::Detach => Self::Detach,
        }
    }
}

impl From<commands::Command> for Command {
    fn from(command: commands::Command) -> Self {
        let commands::Command { argv, cwd, env, timeout_ms, terminal, control_traffic } = command;
        Self { argv, cwd, env, timeout_ms, terminal: terminal.map(size), control_traffic }
    }
}

impl From<Status> for commands::Status {
    fn from(status: Status) -> Self {
        match status {
            Status::Exited(code) => Self::Exited(code),
            Status::Signalled(signal) => Self::Signalled(signal),
            Status::TimedOut => Self::TimedOut,
            Status::Detached => Self::Detached,
        }
    }
}
