//! The generated bindings, and the plain WIT records that the library hands on as they are.

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod generated {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "provider",
        imports: {
            "evermore:sandbox-provider/live.[method]console.started": async | trappable,
            "evermore:sandbox-provider/live.[method]console.gap": async | trappable,
            "evermore:sandbox-provider/live.[method]transfer.open": async | trappable,
            "evermore:sandbox-provider/live.[method]transfer.finish": async | trappable,
            default: trappable,
        },
        exports: { default: async },
        additional_derives: [PartialEq],
        with: {
            "wasi:io": wasmtime_wasi::p2::bindings::io,
        },
    });
}

pub(crate) use generated::evermore::sandbox_provider as imports;
pub(crate) use generated::exports::evermore::sandbox_provider as exports;

pub use exports::agents::{Key as ModelKey, Recipe, RunTerms};
pub use exports::commands::{Command, Status};
pub use exports::configuration::{Finding, Validation};
pub use exports::diagnosis::{Bridge, Diagnostic, ProbeReport};
pub use exports::egress::{Asked, Traffic};
pub use exports::files::FollowUp;
pub use exports::history::{ChainLog, Step, StepCause, Timeline};
pub use exports::leases::{Disposal, Ending, Grant};
pub use exports::ports::{Certificate, Ingress, Preview};
pub use exports::register::{
    Budget, CommandView, EndReason, HistorySummary, Holder, KeptStep, LeaseEvent, LeaseState,
    LeaseView, Owner, Page, SnapshotChain,
};
pub use exports::requests::{
    Assessment, LeaseRequest, Mount, Network, Purpose, Spec, Tenure, WhenIdle,
};
pub use exports::snapshots::{Snapshot, SnapshotState};
pub use exports::usage::{Grouping, Row as UsageRow, Totals as UsageTotals, UsageReport};
pub use imports::live::{Control, TerminalSize, Totals};
pub use imports::types::{Isolation, Lease, Problem, Severity};
