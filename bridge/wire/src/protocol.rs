//! The one number that says whether a plugin and a bridge understand each other.

use crate::error::{ErrorBody, ErrorCode};

/// A macro, since `concat!` takes no constant.
macro_rules! number {
    () => {
        3
    };
}

/// It grows with each change to a message that the other side could not read, or would ignore.
pub const PROTOCOL: u32 = number!();
/// Where the routes of this protocol begin.
pub const PREFIX: &str = concat!("/api/evermore-sandbox/v", number!());
/// Where the routes of the 0.1 bridge begin.
pub const PREFIX_V1: &str = "/api/evermore-sandbox/v1";
/// The header that marks a reply as coming from one of our bridges. Its value is their protocol.
pub const BRIDGE_HEADER: &str = "evermore-bridge";

/// The key of the provider "This machine" in the manifest, whose bridge the worker starts.
pub const THIS_MACHINE: &str = "this-machine";

/// Whether this is the `adapterType` of the host's own Runner, under either of the host's names.
pub fn is_runner(adapter: &str) -> bool {
    matches!(adapter, "paperclip_runner" | "evermore_runner")
}

/// The protocol that a path belongs to, if it begins as the routes of any do.
pub fn of_path(path: &str) -> Option<u32> {
    let before_number = PREFIX.trim_end_matches(|c: char| c.is_ascii_digit());
    path.strip_prefix(before_number)?.split_once('/')?.0.parse().ok()
}

/// Refuses a plugin and a bridge of unlike protocols, and says how to upgrade the older one.
pub fn check(plugin: u32, bridge: u32) -> Result<(), ErrorBody> {
    if plugin == bridge {
        return Ok(());
    }
    let step = if bridge < plugin {
        "upgrade the bridge: on Cloudflare, write it with `host-harness init DIR` and deploy again; \
         on this machine, stop the `host-harness bridge` process and start it again"
    } else {
        "upgrade the plugin, or host-harness, to the bridge's version"
    };
    let message = format!(
        "protocol mismatch: the plugin speaks protocol {plugin} and the bridge {bridge}, so nothing was done"
    );
    Err(ErrorBody::new(ErrorCode::ProtocolMismatch, message)
        .with_hint(format!("{step}. Sandboxes keep their files"))
        .before_any_start())
}
