//! The names of what a bridge can do, which it lists in its `BridgeInfo`.

/// Commands can have a terminal.
pub const TERMINAL: &str = "terminal";
/// The runner has the `transfer` tool.
pub const TRANSFER: &str = "transfer";
/// A sandbox can be started without internet access.
pub const CLOSED_NETWORK: &str = "closed-network";
/// Each run that uses a lease has its own hold and its own commands.
pub const HOLDERS: &str = "holders";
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
