//! The names of what one kind of bridge can do and another can't.

use crate::error::{ErrorBody, ErrorCode};

/// Commands can have a terminal.
pub const TERMINAL: &str = "terminal";
/// The runner has the `transfer` tool.
pub const TRANSFER: &str = "transfer";
/// A sandbox can be started without internet access.
pub const CLOSED_NETWORK: &str = "closed-network";
/// A sandbox can share the network of the bridge's machine.
pub const SHARED_NETWORK: &str = "shared-network";
/// A sandbox can have the internet, and ports of its own.
pub const PRIVATE_NETWORK: &str = "private-network";
/// A sandbox can run in an image that the client names.
pub const IMAGE: &str = "image";
/// A sandbox can be shown folders of the bridge's machine.
pub const MOUNTS: &str = "mounts";
pub const MEMORY_LIMIT: &str = "memory-limit";
pub const CPU_LIMIT: &str = "cpu-limit";
pub const DISK_LIMIT: &str = "disk-limit";
/// A lease can say how its sandbox is isolated.
pub const ISOLATION: &str = "isolation";
/// A sandbox can be given ports of the bridge's machine.
pub const REACH: &str = "reach";
/// A sandbox can be given variables that all its commands get.
pub const ENVIRONMENT: &str = "environment";
/// A lease can save its files, stop its sandbox, and wake again.
pub const SLEEP: &str = "sleep";
/// Snapshots, forks and set-up scripts.
pub const SNAPSHOTS: &str = "snapshots";
/// The runner has the `connect` and `sftp` tools.
pub const PORTS: &str = "ports";
/// A browser can visit a port of a sandbox.
pub const PREVIEWS: &str = "previews";
/// A sandbox can be held to a list of hosts, and have secrets put into its requests from outside.
pub const EGRESS: &str = "egress";
/// The bridge records what its sandboxes cost, and enforces budgets.
pub const USAGE: &str = "usage";
/// An agent can be installed before a sandbox starts, and its work is kept until it has been fetched.
pub const AGENTS: &str = "agents";
/// Each step of a workspace is recorded outside its sandbox.
pub const HISTORY: &str = "history";
/// A secret header opens one port of a sandbox at the bridge's own origin.
pub const INGRESS: &str = "ingress";

/// What every bridge of this protocol can do, and the 0.1 and stock bridges can't. A bridge lists
/// only the others.
pub const COMMON: [&str; 12] = [
    TERMINAL,
    TRANSFER,
    PRIVATE_NETWORK,
    ENVIRONMENT,
    SLEEP,
    SNAPSHOTS,
    PORTS,
    PREVIEWS,
    USAGE,
    AGENTS,
    HISTORY,
    INGRESS,
];

/// The error for a bridge of this `kind` that lacks a capability.
pub fn refusal(kind: &str, lacking: &str) -> ErrorBody {
    let what = match lacking {
        IMAGE => "give a sandbox an image of your choice",
        MOUNTS => "give a sandbox folders of its machine",
        SHARED_NETWORK => "give a sandbox a shared network",
        PRIVATE_NETWORK => "give a sandbox a private network",
        CLOSED_NETWORK => "give a sandbox a closed network (enableInternet)",
        MEMORY_LIMIT => "give a sandbox a limit on memory",
        CPU_LIMIT => "give a sandbox a limit on CPUs",
        DISK_LIMIT => "give a sandbox a limit on its files",
        ISOLATION => "give a sandbox an isolation of your choice",
        REACH => "give a sandbox ports of its machine",
        ENVIRONMENT => "give a sandbox variables for all its commands",
        SLEEP => "put a sandbox to sleep (whenIdle)",
        SNAPSHOTS => "make or use snapshots (snapshot, setupScript) and forks",
        PORTS => "connect to a sandbox's ports",
        PREVIEWS => "give a port a preview URL (previewPorts)",
        EGRESS => "enforce allowedHosts or protectedVariables",
        USAGE => "count what sandboxes cost, or enforce a budget (maxCostUsd)",
        AGENTS => "install a version of an agent (agentVersions)",
        HISTORY => "keep a history of a workspace",
        INGRESS => "let the host's Runner reach a sandbox",
        other => other,
    };
    let other_way = match lacking {
        _ if kind == "local" => "run the bridge where bubblewrap works",
        IMAGE | MOUNTS | SHARED_NETWORK | MEMORY_LIMIT | CPU_LIMIT | DISK_LIMIT | ISOLATION
        | REACH => "use the local bridge: a config with no bridgeBaseUrl means that one",
        _ => "deploy the current bridge: `host-harness init DIR` writes it and prints the steps",
    };
    ErrorBody::new(ErrorCode::Unsupported, format!("this {kind} bridge can't {what}"))
        .with_hint(format!("leave it out, or {other_way}"))
}
