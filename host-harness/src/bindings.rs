//! The generated bindings, and the plain WIT records that the library hands on as they are.

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod generated {
    wasmtime::component::bindgen!({
        path: "../wit",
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

pub use exports::agents::RunTerms;
pub use exports::commands::{Command, Status};
pub use exports::configuration::{Finding, Validation};
pub use exports::diagnosis::{Bridge, Diagnostic, ProbeReport};
pub use exports::egress::{Asked, Traffic};
pub use exports::files::FollowUp;
pub use exports::inspection::{CommandProgress, Details, DetailsPage, Holder, LeaseEvent};
pub use exports::leases::{Ending, Grant, LeaseRequest, Tenure};
pub use exports::ports::Preview;
pub use exports::register::{CommandSummary, Entry, Owner, Page};
pub use exports::runs::{Disposal, Purpose};
pub use exports::snapshots::Snapshot;
pub use exports::specs::{Mount, Network, Spec};
pub use exports::usage::{Grouping, Row as UsageRow, Totals as UsageTotals, UsageReport};
pub use imports::live::{Control, TerminalSize, Totals};
pub use imports::types::{Lease, Problem, Severity};

impl Command {
    /// A program and its arguments, with every default.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            cwd: None,
            env: Vec::new(),
            timeout_ms: None,
            terminal: None,
            control_traffic: false,
        }
    }

    /// `sh -c SCRIPT`.
    pub fn shell(script: impl Into<String>) -> Self {
        Self::new(["sh".into(), "-c".into(), script.into()])
    }
}

impl LeaseRequest {
    /// A held lease, with every default.
    pub fn for_run(run_id: impl Into<String>) -> Self {
        Self {
            run_id: run_id.into(),
            agent_id: None,
            workspace_id: None,
            cwd: None,
            expires_at: None,
            tenure: Tenure::Held,
        }
    }
}

impl Lease {
    /// The metadata, parsed.
    pub fn metadata_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.metadata).unwrap_or_default()
    }

    /// The workspace, as commands see it.
    pub fn remote_cwd(&self) -> Option<String> {
        self.metadata_json().get("remoteCwd")?.as_str().map(Into::into)
    }
}

impl Bridge {
    /// Whether it lists this capability; WIT's `bridge` has their names.
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl Ending {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Destroyed => "destroyed",
            Self::Stopped => "stopped",
            Self::Kept => "kept",
            Self::Unconfirmed => "unconfirmed",
        }
    }
}
