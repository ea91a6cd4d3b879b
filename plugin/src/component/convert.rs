//! Between the generated WIT types and the provider's own.

use bridge_wire::command::Control;

use crate::error::{Error, Kind};
use crate::types::lease::Lease;
use crate::wit::{live, types};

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
