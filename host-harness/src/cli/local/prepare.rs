//! What a person should see before a sandbox starts on this machine: the pull of its image, and that
//! their proxy will not reach it.

use anyhow::Result;
use bridge_wire::spec::Network as WireNetwork;
use bytesize::ByteSize;
use host_harness::{Environment, Isolation, Network, Spec};

use crate::cli::print;
use crate::cli::progress::Spinner;

/// `env` has the variables of the command itself.
pub async fn new_sandbox(
    environment: &Environment,
    spec: &Spec,
    env: &[(String, String)],
) -> Result<()> {
    let is_given = |name: &str| spec.env.iter().chain(env).any(|(given, _)| given == name);
    let is_shared =
        spec.network == Some(Network::Shared) || spec.isolation == Some(Isolation::None);
    let network = if is_shared { WireNetwork::Shared } else { WireNetwork::Private };
    // Any other sandbox's gateway uses the proxy for it.
    if let Some(notice) = bridge_local::proxy::notice(network, &spec.reach, is_given)
        && (is_shared || is_under_landlock(environment, spec).await?)
    {
        print::note(notice);
    }
    let Some(image) = &spec.image else { return Ok(()) };
    pull(image).await
}

async fn is_under_landlock(environment: &Environment, spec: &Spec) -> Result<bool> {
    Ok(match spec.isolation {
        _ if spec.image.is_some() => false,
        Some(asked) => asked == Isolation::Landlock,
        None => environment.describe().await?.isolation == Isolation::Landlock,
    })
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
