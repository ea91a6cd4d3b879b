//! What the worker needs of whoever runs the bridges on this machine.

use futures_util::future::BoxFuture;
use host_sandbox::Result;

pub struct BridgeAddress {
    pub url: String,
    pub token: String,
    pub state_folder: String,
}

/// The bridges on this machine. Companies share none, so each has its own leases and limits.
pub trait LocalBridges: Send + Sync {
    /// Starts the company's bridge, if it is not running.
    fn of<'a>(&'a self, company: Option<&'a str>) -> BoxFuture<'a, Result<BridgeAddress>>;
}
