//! The code that is generated from `wit/`, which documents it. The provider works with the types that
//! are named here, and only `component` calls a generated function.
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated")]

pub use self::agents::RunTerms;
pub use self::commands::{Command, Status};
pub use self::configuration::{Finding, Validation};
pub use self::diagnosis::{Bridge, Diagnostic, ProbeReport};
pub use self::evermore::sandbox_provider::{live, log, types};
pub use self::exports::evermore::sandbox_provider::{
    agents, commands, configuration, diagnosis, egress, files, history, leases, ports, register,
    requests, snapshots, usage,
};
pub use self::files::FollowUp;
pub use self::leases::{Disposal, Ending};
pub use self::requests::{LeaseRequest, Purpose, Tenure, WhenIdle};
pub use self::types::{Problem, Severity};

wit_bindgen::generate!({
    path: "../wit",
    world: "provider",
    additional_derives: [PartialEq, Eq],
    additional_type_attributes: {
        "evermore:sandbox-provider/commands@0.3.0/command": [#[derive(Default)]],
        "evermore:sandbox-provider/requests@0.3.0/lease-request": [#[derive(Default)]],
        "evermore:sandbox-provider/requests@0.3.0/purpose": [#[derive(Default)]],
        "evermore:sandbox-provider/requests@0.3.0/spec": [#[derive(Default)]],
        "evermore:sandbox-provider/requests@0.3.0/tenure": [#[derive(Default)]],
        "evermore:sandbox-provider/requests@0.3.0/when-idle": [
            #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
            #[serde(rename_all = "lowercase", try_from = "serde_json::Value")]
        ],
        "evermore:sandbox-provider/types@0.3.0/call": [#[derive(Default)]],
        "evermore:sandbox-provider/usage@0.3.0/grouping": [
            #[derive(serde::Serialize)]
            #[serde(rename_all = "lowercase")]
        ],
    },
    additional_member_attributes: {
        "evermore:sandbox-provider/requests@0.3.0/purpose.run": [#[default]],
        "evermore:sandbox-provider/requests@0.3.0/tenure.held": [#[default]],
    },
    // These types have just the fields or methods of those that they stand for. An enum
    // is passed as its case's number, so `tests/enums.rs` checks that the order is the same.
    with: {
        "wasi:io/poll@0.2.1": wasi::io::poll,
        "wasi:io/streams@0.2.1": wasi::io::streams,
        "evermore:sandbox-provider/egress@0.3.0/asked": bridge_wire::egress::Asked,
        "evermore:sandbox-provider/live@0.3.0/terminal-size": bridge_wire::command::TerminalSize,
        "evermore:sandbox-provider/ports@0.3.0/certificate": bridge_wire::ingress::Certificate,
        "evermore:sandbox-provider/register@0.3.0/end-reason": bridge_wire::lease::EndReason,
        "evermore:sandbox-provider/register@0.3.0/holder": bridge_wire::lease::Holder,
        "evermore:sandbox-provider/register@0.3.0/lease-event": bridge_wire::lease::Event,
        "evermore:sandbox-provider/register@0.3.0/lease-state": bridge_wire::lease::LeaseState,
        "evermore:sandbox-provider/register@0.3.0/snapshot-chain": bridge_wire::lease::Saved,
        "evermore:sandbox-provider/requests@0.3.0/mount": bridge_wire::spec::Mount,
        "evermore:sandbox-provider/usage@0.3.0/row": bridge_wire::usage::Row,
        "evermore:sandbox-provider/usage@0.3.0/totals": bridge_wire::usage::Totals,
        "evermore:sandbox-provider/usage@0.3.0/usage-report": bridge_wire::usage::Report,
    },
});
