//! Telling the agent what stands between its commands and the user's machine.

use std::time::Duration;

use host_sandbox::Isolation;
use tokio::time::timeout;

use crate::bounds::Bounds;

/// A client is waiting for its first answer meanwhile.
const ASKING_LIMIT: Duration = Duration::from_secs(2);

/// The first sentences of the server's instructions. They promise nothing if the bridge is silent.
pub async fn in_words(bounds: &Bounds) -> String {
    let spec = &bounds.request.spec;
    let bridge = timeout(ASKING_LIMIT, bounds.environment.describe()).await;
    let bridge = bridge.ok().and_then(Result::ok);
    let in_image = spec.image.as_ref().map(|_| Isolation::Container);
    let usual = bridge.as_ref().map(|bridge| bridge.isolation);
    match in_image.or(spec.isolation).or(bounds.isolation).or(usual) {
        None => "These tools work in a Linux sandbox.".into(),
        Some(Isolation::None) => "These tools work in a folder of their own, but commands are not \
            confined: they can reach every file, process and service of the user who runs the bridge."
            .into(),
        Some(isolation) => {
            let caveat = bridge.iter().flat_map(|bridge| &bridge.limitations).find(|problem| {
                problem.code == "isolation_caveat" && usual == Some(isolation)
            });
            format!(
                "These tools work in a Linux sandbox, where commands are {}, with {}{}.",
                isolation.in_words(),
                isolation.network_in_words(spec.network),
                caveat.map(|problem| format!("; {}", problem.message)).unwrap_or_default()
            )
        }
    }
}
