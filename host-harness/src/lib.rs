//! Embeds the sandbox provider's component and acts as its host.
//!
//! A [`Provider`] is the loaded component, and an [`Environment`] is the provider with one config,
//! on which every WIT function is a method. [`FakeHost`] adds what a real host does around them:
//!
//! ```no_run
//! use host_harness::{Command, FakeHost, LeaseRequest, Provider};
//!
//! # async fn example() -> host_harness::Result<()> {
//! let host = FakeHost::new(Provider::builtin()?);
//! let config = serde_json::json!({"bridgeBaseUrl": "http://127.0.0.1:8787", "bridgeAuthToken": "…"});
//! let environment = host.environment("test", &host.save(&config).await?)?;
//! let lease = environment.acquire(&LeaseRequest::for_run("run-1")).await?.lease;
//! let output = environment.output(&lease, &Command::shell("echo hello"), b"").await?;
//! assert_eq!(output.stdout, b"hello\n");
//! environment.destroy(&lease).await?;
//! # Ok(()) }
//! ```

mod agents;
mod bindings;
pub mod conformance;
mod console;
mod environment;
mod error;
mod fake_host;
mod files;
pub mod forward;
pub mod git;
mod http;
mod observer;
mod ports;
mod provider;
mod renewal;
mod runs;
mod runtime;
mod snapshots;
mod specs;
pub mod ssh;
mod text;
mod usage;

pub use bindings::{
    Asked, Bridge, Command, CommandProgress, CommandSummary, Control, Details, DetailsPage,
    Diagnostic, Disposal, Ending, Entry, Finding, FollowUp, Grant, Grouping, Holder, Lease,
    LeaseEvent, LeaseRequest, Mount, Network, Owner, Page, Preview, ProbeReport, Problem, Purpose,
    RunTerms, Severity, Snapshot, Spec, Status, Tenure, TerminalSize, Totals, Traffic, UsageReport,
    UsageRow, UsageTotals, Validation,
};
pub use bridge_transfer::{
    Clash, HeldRecord as SyncRecord, Kind as MappingKind, Limits as TransferLimits, Mapping, Plan,
    Progress, Pulled, Selection, Unpulled,
};
pub use bridge_wire::frame::Stream;
pub use console::{Console, Event, Peer};
pub use environment::{Environment, Output, Scope};
pub use error::{Error, ErrorKind, Result};
pub use fake_host::FakeHost;
pub use files::transfer::Transfer;
pub use files::workspace::Workspace;
pub use observer::Observer;
pub use provider::Provider;
pub use renewal::Renewal;
pub use text::{CAPTURE_BYTES, TextCapture, Utf8Decoder};
