//! The code that is generated from `wit/`. Where one of our types has the fields or cases of a WIT
//! type, it is used in that type's place.
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated")]

wit_bindgen::generate!({
    path: "../wit",
    world: "provider",
    with: {
        "wasi:io/poll@0.2.1": wasi::io::poll,
        "wasi:io/streams@0.2.1": wasi::io::streams,
        "evermore:sandbox-provider/agents@0.3.0/run-terms": crate::agents::RunTerms,
        "evermore:sandbox-provider/commands@0.3.0/command": crate::types::command::Command,
        "evermore:sandbox-provider/commands@0.3.0/status": crate::types::command::Status,
        "evermore:sandbox-provider/configuration@0.3.0/finding": crate::config::Finding,
        "evermore:sandbox-provider/configuration@0.3.0/validation": crate::config::Validation,
        "evermore:sandbox-provider/egress@0.3.0/asked": bridge_wire::egress::Asked,
        "evermore:sandbox-provider/files@0.3.0/follow-up": crate::files::FollowUp,
        "evermore:sandbox-provider/live@0.3.0/terminal-size": bridge_wire::command::TerminalSize,
        "evermore:sandbox-provider/register@0.3.0/holder": bridge_wire::lease::Holder,
        "evermore:sandbox-provider/register@0.3.0/lease-event": bridge_wire::lease::Event,
        "evermore:sandbox-provider/register@0.3.0/snapshot-chain": bridge_wire::lease::Saved,
        "evermore:sandbox-provider/requests@0.3.0/mount": bridge_wire::spec::Mount,
        "evermore:sandbox-provider/requests@0.3.0/purpose": crate::types::request::Purpose,
        "evermore:sandbox-provider/usage@0.3.0/row": bridge_wire::usage::Row,
        "evermore:sandbox-provider/usage@0.3.0/totals": bridge_wire::usage::Totals,
        "evermore:sandbox-provider/usage@0.3.0/usage-report": bridge_wire::usage::Report,
    },
});
