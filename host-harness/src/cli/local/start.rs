//! Starting the local bridge in this process.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;

use anyhow::Result;
use bridge_leases::Prices;
use bridge_local::{Allowed, Bridge, Lifetime, Options, SandboxOptions};
use bridge_wire::lease::Limits;

use super::company_folders::shared_by;
use super::{background, settings};
use crate::cli::global::{Global, Isolation};
use crate::cli::{print, process};

pub const ANY_PORT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
/// How the line begins with which `host-harness bridge` says that it is ready.
pub const LISTENING: &str = "listening on ";

/// For a bridge that serves only the user who runs it.
pub fn own_sandboxes(global: &Global) -> SandboxOptions {
    SandboxOptions {
        allowed: Allowed::Everything,
        default_image: None,
        // A sandbox that read the background bridge's token could ask it for any mount.
        hidden: global.state_folder().into_iter().collect(),
        static_runner: include_bytes!(concat!(env!("OUT_DIR"), "/evermore-runner")),
    }
}

/// The bridge of one command. Its sandboxes stop with the process, however that ends. A lease that it
/// leaves keeps its files, and is from then on a sleeper of the background bridge of `state`.
pub async fn private(global: &Global, state: &Path, token: &str) -> Result<Bridge> {
    let settings = settings::for_one_command()?;
    start(global, ANY_PORT, state, token, Lifetime::Process, settings, own_sandboxes(global)).await
}

pub async fn start(
    global: &Global,
    listen: SocketAddr,
    folder: &Path,
    token: &str,
    lifetime: Lifetime,
    (limits, prices): (Limits, Prices),
    sandboxes: SandboxOptions,
) -> Result<Bridge> {
    // A server for others must not end the command line's sleepers when it shares their folder.
    let serves_others = lifetime == Lifetime::Forever && !background::has_served(folder);
    let limits = if serves_others { settings::for_others(limits) } else { limits };
    let bridge = Bridge::start(Options {
        listen,
        state_dir: folder.into(),
        certificate_dir: (lifetime != Lifetime::Process).then(|| shared_by(folder).into()),
        token: token.into(),
        second_token: std::env::var("BRIDGE_AUTH_TOKEN_NEXT")
            .ok()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty()),
        runner: vec![process::program()?.into(), process::RUNNER.into()],
        isolation: match global.isolation {
            // The background bridge serves every command, so no one command chooses for it.
            _ if lifetime == Lifetime::UntilEmpty => bridge_local::Isolation::Auto,
            Isolation::Auto => bridge_local::Isolation::Auto,
            Isolation::Bubblewrap => bridge_local::Isolation::Bubblewrap,
            Isolation::Landlock => bridge_local::Isolation::Landlock,
            Isolation::None => bridge_local::Isolation::None,
        },
        limits,
        lifetime,
        sandboxes,
        prices,
    })
    .await?;
    bridge.isolation_warning().inspect(|warning| print::warning(warning));
    Ok(bridge)
}
