//! What a person should see before a sandbox starts on this machine: the pull of its image, and that
//! their proxy will not reach it.

use anyhow::Result;
use bridge_wire::spec::Network as WireNetwork;
use bytesize::ByteSize;
use host_harness::{Network, Spec};

use crate::cli::print;
use crate::cli::progress::Spinner;

/// `env` has the variables of the command itself.
pub async fn new_sandbox(
    has_allow_list: bool,
    spec: &Spec,
    env: &[(String, String)],
) -> Result<()> {
    let network = match spec.network {
        // The bridge itself uses the proxy for such a sandbox.
        _ if has_allow_list => WireNetwork::None,
        Some(Network::None) => WireNetwork::None,
        Some(Network::Private) => WireNetwork::Private,
        None if spec.image.is_some() => WireNetwork::Private,
        _ => WireNetwork::Shared,
    };
    let is_given = |name: &str| spec.env.iter().chain(env).any(|(given, _)| given == name);
    bridge_local::proxy::notice(network, is_given).inspect(|it| print::note(it));
    let Some(image) = &spec.image else { return Ok(()) };
    pull(image).await
}

/// Does nothing if the engine has the image.
pub async fn pull(image: &str) -> Result<()> {
    let mut spinner = None;
    let show = |come, known| {
        let spinner = spinner.get_or_insert_with(|| {
            print::note(format!("pulling {image}, which is not on this machine"));
            Spinner::start("pulling")
        });
        if known > 0 {
            spinner.detail(format!("{} of {}", ByteSize(come), ByteSize(known)));
        }
    };
    let pulled = bridge_local::pull_image(image, show).await;
    pulled.map_err(|error| print::refusal(error.message, error.hint.unwrap_or_default()))
}
