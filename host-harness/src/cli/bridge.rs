//! `bridge`: the local bridge as a server of its own.

use std::net::SocketAddr;

use bridge_local::{Allowed, AllowedMount, Lifetime};
use clap::Args;

use super::config_file::TOKEN_VARIABLE;
use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::local::background::server::Server;
use super::local::settings::Settings;
use super::local::start::{ANY_PORT, LISTENING, own_sandboxes, start};
use super::local::{log, prepare};
use super::print::{self, refusal};

#[derive(Args)]
pub struct Serve {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value_t = ANY_PORT)]
    listen: SocketAddr,
    #[command(flatten)]
    settings: Settings,
    /// Let clients mount this folder or file: read-only, or with `:rw` writable too. Repeatable
    #[arg(long, value_name = "PATH[:rw]", value_parser = allowed_mount)]
    allow_mount: Vec<AllowedMount>,
    /// Let clients run a sandbox in this image, on this machine's Docker or Podman. Repeatable
    #[arg(long, value_name = "IMAGE")]
    allow_image: Vec<String>,
    /// Let clients give a sandbox this machine's own network, with every service on its loopback
    #[arg(long)]
    allow_shared_network: bool,
    /// Run every sandbox that names no image in this one
    #[arg(long, value_name = "IMAGE", env = "HOST_HARNESS_DEFAULT_IMAGE")]
    default_image: Option<String>,
    /// Be the state folder's background bridge, which exits once it is unused
    #[arg(long, hide = true)]
    background: bool,
}

fn allowed_mount(text: &str) -> Result<AllowedMount, std::convert::Infallible> {
    let path = text.strip_suffix(":rw").or(text.strip_suffix(":ro")).unwrap_or(text);
    Ok(AllowedMount { path: path.into(), writable: text.ends_with(":rw") })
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
        let settings = self.settings.parts();
        let folder = global.state_folder()?;
        let mut interrupts = Interrupts::catch()?;
        let background = self.background.then(|| Server::begin(&folder)).transpose()?;
        if !self.background {
            log::to_stderr();
        }
        let lifetime = if self.background { Lifetime::UntilEmpty } else { Lifetime::Forever };
        let mut sandboxes = own_sandboxes(global);
        if !self.background {
            if let Some(image) = &self.default_image {
                prepare::pull(image).await?;
            }
            sandboxes.default_image = self.default_image;
            sandboxes.allowed = Allowed::Listed {
                mounts: self.allow_mount,
                images: self.allow_image,
                shared_network: self.allow_shared_network,
            };
        }
        let bridge =
            start(global, self.listen, &folder, token.trim(), lifetime, settings, sandboxes)
                .await?;
        if !self.listen.ip().is_loopback() {
            print::warning(
                "this bridge speaks plain HTTP; beyond loopback, put TLS in front of it",
            );
        }
        print::line(format!("{LISTENING}{}", bridge.url()))?;
        let unwanted = async {
            match &background {
                Some(server) => server.serve(&bridge).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = unwanted => {}
            _ = interrupts.next() => {}
        }
        bridge.shutdown().await;
        Ok(0)
    }
}
