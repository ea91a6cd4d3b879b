//! What the person who started the server has allowed.

use std::path::PathBuf;

use host_sandbox::{Environment, Isolation, Lease, LeaseRequest};

pub struct Bounds {
    /// It has a state folder.
    pub environment: Environment,
    /// What each sandbox is asked for with. Its budget is for all of them together.
    pub request: LeaseRequest,
    /// The main sandbox, if the server is not to make its own.
    pub lent: Option<Lent>,
    /// The one that the lent lease has or the config names, if either does.
    pub isolation: Option<Isolation>,
    /// The real path of the one folder that the agent may send, compare and pull into.
    pub folder: Option<PathBuf>,
    pub sends_history: bool,
    pub longest_command_ms: u64,
}

/// A lease of the user's, which the server works in and never ends.
pub struct Lent {
    pub lease: Lease,
    /// For each command.
    pub variables: Vec<(String, String)>,
    /// Its own, which its forks share unless the request has another.
    pub budget_nano_usd: Option<u64>,
}
