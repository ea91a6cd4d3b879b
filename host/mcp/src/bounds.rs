//! What the person who started the server has allowed.

use std::path::PathBuf;

use host_sandbox::{Environment, Isolation, LeaseRequest};

pub struct Bounds {
    /// It has a state folder.
    pub environment: Environment,
    /// What each sandbox is asked for with. Its budget is for all of them together.
    pub request: LeaseRequest,
    /// The one that the config names, if it does.
    pub isolation: Option<Isolation>,
    /// The real path of the one folder that the agent may send, compare and pull into.
    pub folder: Option<PathBuf>,
    pub sends_history: bool,
    pub longest_command_ms: u64,
}
