//! `bridge`: the local bridge as a server of its own.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;

use anyhow::{Context, Result};
use bridge_local::{Bridge, Lifetime, Options};
use bridge_wire::lease::Limits;
use clap::{Args, ValueEnum};

use super::config_file::TOKEN_VARIABLE;
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::{Global, Outcome, background, values};

pub const ANY_PORT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
/// How the first line of stdout begins.
pub const LISTENING: &str = "listening on ";

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Isolation {
    /// With bubblewrap if it works here
    #[default]
    Auto,
    /// With bubblewrap, or not at all
    Bubblewrap,
    /// A private folder, and nothing more
    None,
}

#[derive(Args)]
pub struct Serve {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value_t = ANY_PORT)]
    listen: SocketAddr,
    /// How many leases may be live at once
    #[arg(long, value_name = "N", env = "MAX_LEASES", default_value_t = Limits::default().max_leases)]
    max_leases: u32,
    /// How long a lease that nobody holds may sit idle [default: 24h]
    #[arg(long, value_name = "TIME", env = "MAX_IDLE", value_parser = values::millis)]
    max_idle: Option<u64>,
    /// How long a run's lease lasts without a renewal [default: 15m]
    #[arg(long, value_name = "TIME", env = "LEASE_HOLD", value_parser = values::millis)]
    lease_hold: Option<u64>,
    /// How long a lease may live in all, held or not [default: no limit]
    #[arg(long, value_name = "TIME", env = "MAX_LIFETIME", value_parser = values::millis)]
    max_lifetime: Option<u64>,
    /// Be the state folder's background bridge, which exits once it is unused
    #[arg(long, hide = true)]
    background: bool,
}

impl Serve {
    pub async fn run(self, global: &Global) -> Outcome {
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let token = token.ok_or_else(|| {
            refusal(
                format!("{TOKEN_VARIABLE} is not set"),
                format!("make a token with `export {TOKEN_VARIABLE}=$(openssl rand -hex 32)`"),
            )
        })?;
        let usual = Limits::default();
        let limits = Limits {
            max_leases: self.max_leases,
            max_idle_ms: self.max_idle.unwrap_or(usual.max_idle_ms),
            hold_ms: self.lease_hold.unwrap_or(usual.hold_ms),
            max_lifetime_ms: self.max_lifetime,
        };
        let folder = background::state_dir(global)?;
        let mut interrupts = Interrupts::catch()?;
        let post = self.background.then(|| background::Post::take(&folder)).transpose()?;
        let lifetime = if self.background { Lifetime::UntilEmpty } else { Lifetime::Forever };
        let bridge = start(global, self.listen, &folder, token.trim(), lifetime, limits).await?;
        if !self.listen.ip().is_loopback() {
            print::remark(
                "warning",
                "this bridge speaks plain HTTP; beyond loopback, put TLS in front of it",
            );
        }
        print::line(format!("{LISTENING}{}", bridge.url()))?;
        let unused = async {
            match &post {
                Some(post) => post.until_unused(&bridge).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = unused => {}
            _ = interrupts.next() => {}
        }
        bridge.shutdown().await;
        Ok(0)
    }
}

pub async fn start(
    global: &Global,
    listen: SocketAddr,
    folder: &Path,
    token: &str,
    lifetime: Lifetime,
    limits: Limits,
) -> Result<Bridge> {
    let bridge = Bridge::start(Options {
        listen,
        state_dir: folder.into(),
        token: token.into(),
        second_token: std::env::var("BRIDGE_AUTH_TOKEN_NEXT")
            .ok()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty()),
        runner: vec![
            std::env::current_exe().context("this program's own path is not known")?.into(),
            crate::RUNNER.into(),
        ],
        isolation: match global.isolation {
            Isolation::Auto => bridge_local::Isolation::Auto,
            Isolation::Bubblewrap => bridge_local::Isolation::Bubblewrap,
            Isolation::None => bridge_local::Isolation::None,
        },
        limits,
        lifetime,
    })
    .await?;
    bridge.isolation_warning().inspect(|warning| print::remark("warning", warning));
    Ok(bridge)
}

/// 256 random bits. It must not look like a UUID, which the host would take for a secret's id.
pub fn new_token() -> Result<String> {
    random_hex::<32>()
}

pub fn random_hex<const N: usize>() -> Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("the system gave no random bytes: {error}"))?;
    Ok(bridge_wire::ids::hex(&bytes))
}
