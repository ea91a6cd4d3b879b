//! Between the generated WIT types and the provider's own.

use bridge_wire::command::Control;

use super::bindings::evermore::sandbox_provider::{live, types};
use super::bindings::exports::evermore::sandbox_provider::diagnosis;
use crate::error::{Error, Kind};
use crate::platform::Severity;
use crate::types::description::Description;
use crate::types::lease::Lease;

impl From<Error> for types::Problem {
    fn from(Error { code, message, hint, .. }: Error) -> Self {
        Self { code, message, hint }
    }
}

impl From<types::Problem> for Error {
    fn from(types::Problem { code, message, hint }: types::Problem) -> Self {
        Self { kind: Kind::Other, code, message, hint }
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

impl From<live::Control> for Control {
    fn from(control: live::Control) -> Self {
        match control {
            live::Control::Cancel => Self::Cancel,
            live::Control::Signal(signal) => Self::Signal { signal },
            live::Control::Resize(to) => Self::Resize(to),
            live::Control::Detach => Self::Detach,
        }
    }
}
