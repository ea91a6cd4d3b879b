//! What a person should see before a sandbox starts on this machine: the pull of its image, and that
//! their proxy will not reach it.

use anyhow::Result;
use bridge_wire::spec::Network as WireNetwork;
use bytesize::ByteSize;
use host_harness::{Isolation, Network, Spec};

use crate::cli::print;
use crate::cli::progress::Spinner;

/// `env` has the variables of the command itself.
pub async fn new_sandbox(spec: &Spec, env: &[(String, String)]) -> Result<()> {
    let is_given = |name: &str| spec.env.iter().chain(env).any(|(given, _)| given == name);
    // Any other sandbox's gateway uses the proxy for it.
    let lacks_gateway = spec.network == Some(Network::Shared)
        || matches!(spec.isolation, Some(Isolation::Landlock | Isolation::None));
    let network = match (spec.network, spec.isolation) {
        (None, Some(Isolation::Landlock)) => WireNetwork::Private,
        _ => WireNetwork::Shared,
    };
    let notice = bridge_local::proxy::notice(network, &spec.reach, is_given);
    notice.filter(|_| lacks_gateway).inspect(|it| print::note(it));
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
