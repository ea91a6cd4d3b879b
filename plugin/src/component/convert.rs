//! Between the generated WIT types and the provider's own.

use bridge_wire::command::{Control, TerminalSize};
use bridge_wire::lease::Lease as Record;

use super::bindings::evermore::sandbox_provider::{live, types};
use super::bindings::exports::evermore::sandbox_provider::{
    commands, configuration, diagnosis, leases, register, runs,
};
use crate::config::Finding;
use crate::dialect::native;
use crate::error::{Error, Kind};
use crate::platform::Severity;
use crate::types::command::{Command, Status};
use crate::types::description::Description;
use crate::types::grant::{Disposal, Ending, Grant, LeaseRequest, Purpose, Tenure};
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

impl From<leases::Tenure> for Tenure {
    fn from(tenure: leases::Tenure) -> Self {
        match tenure {
            leases::Tenure::Held => Self::Held,
            leases::Tenure::UntilIdle => Self::UntilIdle,
        }
    }
}

impl From<leases::LeaseRequest> for LeaseRequest {
    fn from(request: leases::LeaseRequest) -> Self {
        let leases::LeaseRequest { run_id, agent_id, workspace_id, cwd, expires_at, tenure } =
            request;
        Self { run_id, agent_id, workspace_id, cwd, expires_at, tenure: tenure.into() }
    }
}

impl From<runs::Purpose> for Purpose {
    fn from(purpose: runs::Purpose) -> Self {
        match purpose {
            runs::Purpose::Run => Self::Run,
            runs::Purpose::Adapter => Self::Adapter,
            runs::Purpose::Command => Self::Command,
        }
    }
}

impl From<runs::Disposal> for Disposal {
    fn from(disposal: runs::Disposal) -> Self {
        match disposal {
            runs::Disposal::Release => Self::Release,
            runs::Disposal::Destroy => Self::Destroy,
        }
    }
}

impl From<Grant> for leases::Grant {
    fn from(Grant { lease, expires_at, renew_in_ms }: Grant) -> Self {
        Self { lease: lease.into(), expires_at, renew_in_ms }
    }
}

impl From<Ending> for leases::Ending {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Destroyed => Self::Destroyed,
            Ending::Stopped => Self::Stopped,
            Ending::Kept => Self::Kept,
            Ending::Unconfirmed => Self::Unconfirmed,
        }
    }
}

impl From<Record> for register::Entry {
    fn from(record: Record) -> Self {
        let lease = native::lease_of(&record).into();
        let owner = record.owner;
        let commands = record.commands.into_iter().map(|command| register::CommandSummary {
            id: command.id.to_string(),
            program: command.program,
            label: command.label,
            detached: command.detached,
            running: command.exit.is_none(),
            age_ms: command.age_ms,
        });
        Self {
            lease,
            owner: register::Owner {
                client: owner.client,
                company_id: owner.company_id,
                environment_id: owner.environment_id,
                run_id: owner.run_id,
                agent_id: owner.agent_id,
            },
            state: name_of(record.state),
            end_reason: record.end_reason.map(name_of),
            reusable: record.reusable,
            held: record.held_until.is_some(),
            age_ms: record.now.saturating_sub(record.created_at),
            idle_ms: record.now.saturating_sub(record.last_active_at),
            deadline: record.deadline,
            commands: commands.collect(),
        }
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
